#pragma once

// Cells that hold a number and a little more: "412 kg", "$1,200", "12%", "<5", "3.5k".

#include <optional>
#include <string>
#include <string_view>

namespace surefit {

struct Quantity {
  std::string_view digits;  ///< For `parse_number`.
  double factor = 1;        ///< Such as 1000 for "3.5k", or -1 for "-$5" and "(5)".
  std::string unit{};       ///< Such as "kg" or "$". It may be empty.
  int bound = 0;            ///< -1 for "<5", and 1 for ">5" or "5+".
};

/// Nothing unless the cell is a number with at most a bound, a currency and a short word after it.
std::optional<Quantity> split_quantity(std::string_view cell);

/// How many of `to` make one of `from`. Nothing if they measure different things. A number without
/// a unit counts as one of `to`.
std::optional<double> unit_ratio(std::string_view from, std::string_view to);

/// Whether it is a currency, a per cent sign or a unit that can be converted.
bool is_usual_unit(std::string_view unit);

/// Whether it starts with a currency whose amounts are written as 1,200.50.
bool implies_decimal_point(std::string_view unit);

}  // namespace surefit
