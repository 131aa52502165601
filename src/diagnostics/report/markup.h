#pragma once

// Text and numbers as the report prints them. All results are HTML.

#include <cstdint>
#include <string>
#include <string_view>

namespace surefit::html {

/// Safe as an element's content and as a quoted attribute.
std::string text(std::string_view plain);

std::string number(double value);       ///< "0.3127", "1.2e-07", "NaN"
std::string count(std::int64_t value);  ///< "12,345"
std::string percent(double share);      ///< "97.3%", and never a rounded 0% or 100%
std::string duration(double seconds);   ///< "14.2 µs", "3.5 s", "2 h 5 min"
/// "1 epoch", "2 epochs"
std::string counted(std::int64_t value, std::string_view noun);

}  // namespace surefit::html
