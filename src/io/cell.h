#pragma once

// What a cell of a table says.

#include <optional>
#include <string_view>

namespace surefit {

/// Parses the whole cell as a finite number, with `decimal` ('.' or ',') as the decimal mark. The
/// other mark, a space or an apostrophe may separate groups of three digits.
std::optional<double> parse_number(std::string_view cell, char decimal);

/// Whether `cell` is a number with either mark.
bool is_number(std::string_view cell);

/// Whether it is nothing but digits, and too few to overflow: most cells of most large tables.
inline bool is_small_integer(std::string_view cell) {
  for (const char byte : cell) {
    if (byte < '0' || byte > '9') return false;
  }
  return !cell.empty() && cell.size() < 10;
}

/// Whether it is empty, or what programs write for no value: NA, null, ?, #DIV/0! and the like.
bool is_missing(std::string_view cell);

/// The same for a column of numbers, where None, "-" and infinity count as missing too.
bool is_missing_number(std::string_view cell);

/// True, yes and y, or false, no and n, in any case.
std::optional<bool> parse_truth(std::string_view cell);

/// Whether it is one of these two words, which each program writes in a case of its own.
bool is_true_or_false(std::string_view cell);

}  // namespace surefit
