#include "doctor/wording.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/errors.h"
#include "core/os/regex.h"
#include "core/terminal.h"

namespace surefit::doctor {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

}  // namespace

std::string lower(std::string text) {
  for (char& c : text) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return text;
}

Words split(std::string_view text, std::string_view separators) {
  Words words;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find_first_of(separators));
    text.remove_prefix(std::min(text.size(), word.size() + 1));
    const std::size_t first = word.find_first_not_of(' ');
    if (first == std::string_view::npos) continue;
    words.emplace_back(word.substr(first, word.find_last_not_of(' ') + 1 - first));
  }
  return words;
}

std::string join(const Words& words, std::string_view separator) {
  std::string text;
  for (const std::string& word : words) {
    if (&word != words.data()) text += separator;
    text += word;
  }
  return text;
}

bool says(const Text& text, const std::string& pattern) {
  return text && os::regex_matches(*text, pattern);
}

Text capture(const Text& text, const std::string& pattern) {
  return text ? os::regex_capture(*text, pattern) : Text();
}

Number size_in_gb(const Text& text) {
  const Text size = capture(text, R"(\b([0-9]{1,15}(\.[0-9]{1,20})? ?([kmgt](i?b?)|b|bytes)?)\b)");
  if (!size) return {};
  double number = 0;
  std::from_chars(size->data(), size->data() + size->size(), number);
  if (const Text unit = capture(size, "[0-9 ]([kmgt])")) {
    const auto power = static_cast<double>(std::string_view("kmgt").find(lower(*unit)));
    return number * std::pow(1024, power - 2);
  }
  // A small number without a unit could be in any.
  return number >= 0x1p20 || number == 0 ? Number(number / 0x1p30) : Number();
}

std::string shell_word(const std::string& text) {
  if (escape_controls(text) == text && says(text, "^[a-z0-9_./+][a-z0-9_./:=+,@-]*$")) return text;
  std::string word = "'";
  for (const char c : text) {
    // A fix sets its commands in backquotes, so none may stand inside one.
    word += c == '\'' ? R"('\'')" : std::string(1, c == '`' ? '?' : c);
  }
  return word + "'";
}

MaybeVersion Version::in(const Text& text) {
  if (!text) return {};
  const char* const end = text->data() + text->size();
  const char* const first = std::find_if(text->data(), end, is_digit);
  Version version;
  for (const char* at = first; at != end;) {
    int part = 0;
    const auto [next, error] = std::from_chars(at, end, part);
    if (error != std::errc()) break;
    version.parts_.push_back(part);
    version.text_.assign(first, next);
    if (version.size() == 4 || end - next < 2 || *next != '.' || !is_digit(next[1])) break;
    at = next + 1;
  }
  return version.parts_.empty() ? MaybeVersion() : version;
}

Version Version::release() const {
  Version version = *this;
  version.parts_.resize(std::min<std::size_t>(size(), 2));
  version.text_ = std::to_string(parts_[0]) + (size() > 1 ? "." + std::to_string(parts_[1]) : "");
  return version;
}

int Version::against(const Version& other) const {
  for (std::size_t i = 0; i < std::min(size(), other.size()); ++i) {
    if (parts_[i] != other[i]) return parts_[i] < other[i] ? -1 : 1;
  }
  return 0;
}

std::strong_ordering Version::operator<=>(const Version& other) const {
  for (std::size_t i = 0; i < std::max(size(), other.size()); ++i) {
    if ((*this)[i] != other[i]) return (*this)[i] <=> other[i];
  }
  return std::strong_ordering::equal;
}

}  // namespace surefit::doctor
