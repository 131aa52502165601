#include "nn/names.h"

#include <cctype>
#include <map>
#include <mutex>

namespace surefit {
namespace {

std::string folded(std::string_view name) {
  std::string result;
  for (const unsigned char letter : name) {
    if (letter != '_') result += static_cast<char>(std::tolower(letter));
  }
  return result;
}

}  // namespace

bool same_name(std::string_view a, std::string_view b) { return folded(a) == folded(b); }

std::string unique_name(std::string_view stem) {
  static std::mutex mutex;
  static std::map<std::string, long> uses;
  const std::lock_guard lock(mutex);
  const long earlier = uses[std::string(stem)]++;
  return earlier == 0 ? std::string(stem) : fmt::format("{}_{}", stem, earlier);
}

}  // namespace surefit
