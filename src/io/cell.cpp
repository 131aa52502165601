#include "io/cell.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <initializer_list>

namespace surefit {
namespace {

constexpr std::size_t kLongestNumber = 400;  // The largest double, written out, has 309 digits.

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

bool consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::size_t leading_digits(std::string_view text) {
  return std::ranges::find_if_not(text, is_digit) - text.begin();
}

bool consume_group_mark(std::string_view& text, char decimal) {
  return consume(text, decimal == '.' ? "," : ".") || consume(text, " ") || consume(text, "'") ||
         consume(text, "\xc2\xa0") || consume(text, "\xe2\x80\xaf") ||
         consume(text, "\xe2\x80\x99");
}

// `digits` has no sign.
std::optional<double> parse_grouped(std::string_view digits, char decimal) {
  char plain[kLongestNumber];
  char* end = plain;
  const auto take = [&](std::size_t count) {
    end = std::copy_n(digits.data(), count, end);
    digits.remove_prefix(count);
  };
  take(leading_digits(digits));
  if (end > plain && end <= plain + 3 && plain[0] != '0') {
    while (consume_group_mark(digits, decimal)) {
      if (leading_digits(digits) != 3) return std::nullopt;
      take(3);
    }
  }
  if (consume(digits, {&decimal, 1})) *end++ = '.';
  if (digits.starts_with('.')) return std::nullopt;
  take(digits.size());

  double value = 0;
  const auto [stop, error] = std::from_chars(plain, end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

// Up to 15 digits and a power of ten are exact in a double, so their quotient is rounded correctly.
std::optional<double> parse_short(std::string_view digits, char decimal) {
  std::uint64_t whole = 0;
  std::uint64_t divisor = 0;
  for (const char byte : digits) {
    if (is_digit(byte)) {
      whole = whole * 10 + (byte - '0');
      divisor *= 10;
    } else if (byte == decimal && divisor == 0 && digits.size() > 1) {
      divisor = 1;
    } else {
      return std::nullopt;
    }
  }
  const auto value = static_cast<double>(whole);
  return divisor == 0 ? value : value / static_cast<double>(divisor);
}

bool is_any_of(std::string_view cell, std::initializer_list<std::string_view> lower_case) {
  const auto lower = [](char byte) -> char {
    return byte >= 'A' && byte <= 'Z' ? static_cast<char>(byte + 32) : byte;
  };
  return std::ranges::any_of(
      lower_case, [&](std::string_view word) { return std::ranges::equal(cell, word, {}, lower); });
}

}  // namespace

std::optional<double> parse_number(std::string_view cell, char decimal) {
  const bool negative = consume(cell, "-") || consume(cell, "\xe2\x88\x92");
  if (!negative) consume(cell, "+");
  if (cell.empty() || cell.size() > kLongestNumber) return std::nullopt;
  if (!is_digit(cell[0]) && cell[0] != decimal) return std::nullopt;
  std::optional<double> value = cell.size() <= 15 ? parse_short(cell, decimal) : std::nullopt;
  if (!value) value = parse_grouped(cell, decimal);
  return value && negative ? -*value : value;
}

bool is_number(std::string_view cell) { return parse_number(cell, '.') || parse_number(cell, ','); }

bool is_missing(std::string_view cell) {
  // "Na" is sodium.
  return cell.empty() || cell == "NA" || cell == "NaT" ||
         is_any_of(cell, {"n/a", "nan", "-nan", "null", "?", "<na>", "\\n", "#n/a", "#na",
                          "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"});
}

bool is_missing_number(std::string_view cell) {
  return is_missing(cell) ||
         is_any_of(cell, {"na", "n.a.", "none", "missing", "-", "--", ".", "..", "\xe2\x80\x93",
                          "\xe2\x80\x94", "inf", "-inf", "+inf", "infinity", "-infinity",
                          "+infinity", "\xe2\x88\x9e", "-\xe2\x88\x9e"});
}

std::optional<bool> parse_truth(std::string_view cell) {
  if (is_any_of(cell, {"true", "yes", "y"})) return true;
  if (is_any_of(cell, {"false", "no", "n"})) return false;
  return std::nullopt;
}

bool is_true_or_false(std::string_view cell) { return is_any_of(cell, {"true", "false"}); }

}  // namespace surefit
