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

std::string snake_case(std::string_view name) {
  const auto lower = [&](std::size_t i) {
    return i < name.size() && name[i] >= 'a' && name[i] <= 'z';
  };
  std::string snake;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const auto letter = static_cast<unsigned char>(name[i]);
    if (i > 0 && std::isupper(letter) != 0 && (lower(i - 1) || lower(i + 1))) snake += '_';
    snake += static_cast<char>(std::tolower(letter));
  }
  return snake;
}

std::string unique_name(std::string_view stem) {
  static std::mutex mutex;
  static std::map<std::string, long> uses;
  const std::lock_guard lock(mutex);
  const long earlier = uses[std::string(stem)]++;
  return earlier == 0 ? std::string(stem) : fmt::format("{}_{}", stem, earlier);
}

}  // namespace surefit
