#include "data/text/tokenizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "surefit/text.h"

namespace surefit {
namespace {

static_assert(std::endian::native == std::endian::little);

// Sorting a run of marks takes quadratic time.
constexpr std::size_t kMaxNormalizedBytes = 1000;
constexpr std::string_view kCurlyApostrophe = "\xe2\x80\x99";

// ASCII is classified eight bytes at a time. A byte's answer is its highest bit.
using Word = std::uint64_t;
constexpr Word kOnes = 0x0101010101010101;
constexpr Word kHighBits = kOnes * 0x80;

Word load(const char* bytes) {
  Word word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

constexpr Word between(Word word, char first, char last) {
  const Word low = word & ~kHighBits;
  return (low + kOnes * (0x80 - first)) & ~(low + kOnes * (0x7f - last)) & ~word & kHighBits;
}

constexpr Word alphanumeric(Word word) { return between(word, 'a', 'z') | between(word, '0', '9'); }

bool is_high(char byte) { return (byte & 0x80) != 0; }

enum class Role { Separator, Letter, Alone, Attached, Apostrophe };

struct Character {
  Role role = Role::Separator;
  std::size_t bytes = 1;
};

// Chinese characters and kana.
bool stands_alone(std::int32_t character) {
  const auto in = [&](std::int32_t low, std::int32_t high) {
    return character >= low && character <= high;
  };
  return in(0x3005, 0x3007) || in(0x3040, 0x30ff) || in(0x31f0, 0x31ff) || in(0x3400, 0x9fff) ||
         in(0xf900, 0xfaff) || in(0xff66, 0xff9f) || in(0x20000, 0x3ffff);
}

Role role_of(std::int32_t character) {
  if (character == '\'' || character == 0x2019) return Role::Apostrophe;
  switch (utf8proc_category(character)) {
    case UTF8PROC_CATEGORY_LU:
    case UTF8PROC_CATEGORY_LL:
    case UTF8PROC_CATEGORY_LT:
    case UTF8PROC_CATEGORY_LM:
    case UTF8PROC_CATEGORY_LO:
    case UTF8PROC_CATEGORY_ND:
    case UTF8PROC_CATEGORY_NL: return stands_alone(character) ? Role::Alone : Role::Letter;
    case UTF8PROC_CATEGORY_MN:
    case UTF8PROC_CATEGORY_MC:
    case UTF8PROC_CATEGORY_ME: return Role::Attached;
    case UTF8PROC_CATEGORY_CF:  // Soft hyphens and joiners, but not the zero-width space.
      return character == 0x200b ? Role::Separator : Role::Attached;
    default: return Role::Separator;
  }
}

Character character_at(const char* bytes) {
  utf8proc_int32_t character = 0;
  const auto size =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(bytes), 4, &character);
  if (size <= 0) return {};
  return {role_of(character), static_cast<std::size_t>(size)};
}

std::string normalized(std::string_view text, int more_options) {
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | more_options);
  if (text.size() > kMaxNormalizedBytes) return std::string(text);
  std::array<utf8proc_int32_t, 2 * kMaxNormalizedBytes> buffer;
  auto size = utf8proc_decompose(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                 std::ssize(text), buffer.data(), std::ssize(buffer), options);
  if (size >= 0 && size < std::ssize(buffer)) {
    size = utf8proc_reencode(buffer.data(), size, options);
    if (size >= 0) return {reinterpret_cast<const char*>(buffer.data()), std::size_t(size)};
  }
  return std::string(text);
}

// At most `bytes` of the text, in whole characters.
std::string_view cut(std::string_view text, std::size_t bytes) {
  if (text.size() <= bytes) return text;
  while (bytes > 0 && (text[bytes] & 0xc0) == 0x80) --bytes;
  return text.substr(0, bytes);
}

}  // namespace

bool is_ascii(std::string_view text) { return std::ranges::none_of(text, is_high); }

std::string composed(std::string_view text) {
  return is_ascii(text) ? std::string(text) : normalized(text, 0);
}

std::string folded(std::string_view text) {
  if (is_ascii(text)) {
    std::string lower(text);
    for (char& byte : lower)
      byte = byte >= 'A' && byte <= 'Z' ? static_cast<char>(byte + ('a' - 'A')) : byte;
    return lower;
  }
  std::string result = normalized(text, UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
  if (result.size() > kMaxNormalizedBytes) return result;
  for (std::size_t at = 0; (at = result.find(kCurlyApostrophe, at)) != result.npos;) {
    result.replace(at, kCurlyApostrophe.size(), "'");
  }
  return result;
}

std::string simplified(std::string_view text) {
  return folded(is_ascii(text) ? text : normalized(text, UTF8PROC_COMPAT));
}

void Tokenizer::start(std::string_view text) {
  text_.assign(text).append(2 * sizeof(Word), '\0');
  size_ = text.size();
  at_ = 0;
  char* const bytes = text_.data();
  for (std::size_t at = 0; at < text.size(); at += sizeof(Word)) {
    Word word = load(bytes + at);
    word |= between(word, 'A', 'Z') >> 2;
    std::memcpy(bytes + at, &word, sizeof word);
  }
}

std::string_view Tokenizer::next() {
  const char* const text = text_.data();
  while (at_ < size_) {
    const Word word = load(text + at_);
    const Word starts = alphanumeric(word) | (word & kHighBits);
    at_ += std::countr_zero(starts) / 8;
    if (starts == 0) continue;

    std::size_t end = at_;
    while (true) {
      const Word stops = ~alphanumeric(load(text + end)) & kHighBits;
      end += std::countr_zero(stops) / 8;
      if (stops == 0) continue;
      if (text[end] != '\'' || (alphanumeric(load(text + end + 1)) & 0x80) == 0) break;
      ++end;
    }
    if (!is_high(text[end]) && (text[end] != '\'' || !is_high(text[end + 1]))) {
      const std::string_view token(text + at_, std::min(end - at_, kMaxTokenBytes));
      at_ = end;
      return token;
    }
    if (const std::string_view token = next_unicode(); !token.empty()) return token;
  }
  return {};
}

// Takes one word, or one character that starts none.
std::string_view Tokenizer::next_unicode() {
  const char* const text = text_.data();
  const std::size_t start = at_;
  const Character first = character_at(text + at_);
  at_ += first.bytes;
  if (first.role != Role::Letter && first.role != Role::Alone) return {};
  while (true) {
    const auto [role, bytes] = character_at(text + at_);
    const bool joins =
        role == Role::Letter ||
        (role == Role::Apostrophe && character_at(text + at_ + bytes).role == Role::Letter);
    if (role != Role::Attached && !(joins && first.role == Role::Letter)) break;
    at_ += bytes;
  }
  token_ = folded(cut({text + start, at_ - start}, 4 * kMaxTokenBytes));
  return cut(token_, kMaxTokenBytes);
}

std::vector<std::string> tokenize(std::string_view text) {
  std::vector<std::string> tokens;
  Tokenizer().for_each(text, [&](std::string_view token) { tokens.emplace_back(token); });
  return tokens;
}

}  // namespace surefit
