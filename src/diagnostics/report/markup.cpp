#include "diagnostics/report/markup.h"

#include <fmt/format.h>

#include <cmath>

#include "io/valid_utf8.h"

namespace surefit::html {

std::string text(std::string_view plain) {
  std::string escaped;
  for (const char c : valid_utf8(plain)) {
    if (std::string_view("&<>\"'").find(c) != std::string_view::npos) {
      escaped += fmt::format("&#{};", static_cast<int>(c));
    } else if (static_cast<unsigned char>(c) < ' ' && c != '\n' && c != '\t') {
      escaped += "\uFFFD";
    } else {
      escaped += c;
    }
  }
  return escaped;
}

std::string number(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "∞" : "−∞";
  if (const double size = std::abs(value); size >= 1e4 && size < 1e9)
    return (value < 0 ? "-" : "") + count(std::llround(size));
  return fmt::format("{:.4g}", value);
}

std::string count(std::int64_t value) {
  if (value < 1000) return std::to_string(value);
  return fmt::format("{},{:03}", count(value / 1000), value % 1000);
}

std::string percent(double share) {
  if (share > 0 && share < 0.001) return "&lt;0.1%";
  if (share < 1 && share > 0.999) return "&gt;99.9%";
  return fmt::format("{:.{}f}%", share * 100, share == 0 || share == 1 ? 0 : 1);
}

std::string duration(double seconds) {
  if (seconds < 0.9995e-3) return fmt::format("{:.3g}\u00A0µs", seconds * 1e6);
  if (seconds < 0.9995) return fmt::format("{:.3g}\u00A0ms", seconds * 1e3);
  if (seconds < 120) return fmt::format("{:.3g}\u00A0s", seconds);
  const auto whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}\u00A0min {}\u00A0s", whole / 60, whole % 60);
  return fmt::format("{}\u00A0h {}\u00A0min", whole / 3600, whole / 60 % 60);
}

std::string counted(std::int64_t value, std::string_view noun) {
  return fmt::format("{} {}{}", count(value), noun, value == 1 ? "" : "s");
}

}  // namespace surefit::html
