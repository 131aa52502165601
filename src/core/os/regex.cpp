#include "core/os/regex.h"

#include <regex.h>

#include <array>
#include <map>

#include "core/errors.h"

namespace surefit::os {
namespace {

class Pattern {
 public:
  explicit Pattern(const std::string& pattern) {
    if (regcomp(&compiled_, pattern.c_str(), REG_EXTENDED | REG_ICASE) != 0) {
      fail<Error>("the pattern {} is not valid", pattern);
    }
  }
  ~Pattern() { regfree(&compiled_); }
  Pattern(const Pattern&) = delete;
  Pattern& operator=(const Pattern&) = delete;

  static const regex_t* of(const std::string& pattern) {
    thread_local std::map<std::string, Pattern> known;
    return &known.try_emplace(pattern, pattern).first->second.compiled_;
  }

 private:
  regex_t compiled_{};
};

}  // namespace

bool regex_matches(const std::string& text, const std::string& pattern) {
  return regexec(Pattern::of(pattern), text.c_str(), 0, nullptr, 0) == 0;
}

std::optional<std::string> regex_capture(const std::string& text, const std::string& pattern) {
  std::array<regmatch_t, 2> groups{};
  if (regexec(Pattern::of(pattern), text.c_str(), 2, groups.data(), 0) != 0) return {};
  if (groups[1].rm_so < 0) return {};
  return text.substr(groups[1].rm_so, groups[1].rm_eo - groups[1].rm_so);
}

}  // namespace surefit::os
