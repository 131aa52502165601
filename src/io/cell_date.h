#pragma once

// Cells that hold a date or a time.

#include <optional>
#include <string_view>

#include "surefit/data_options.h"

namespace surefit {

constexpr double kSecondsInDay = 86'400;

/// Seconds since 1970 by the clock as it is written, so without regard to any time zone. A time of
/// day alone counts as one of 1 January 1970. `order` settles forms such as 01/02/2024, which with
/// `Unknown` are not dates. See docs/tables.md for the forms.
std::optional<double> parse_date(std::string_view cell, DateOrder order);

}  // namespace surefit
