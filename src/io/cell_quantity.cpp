#include "io/cell_quantity.h"

#include <algorithm>
#include <array>

#include "io/cell.h"

namespace surefit {
namespace {

constexpr std::size_t kLongestQuantity = 60;
constexpr std::size_t kLongestUnit = 16;

// Those with a decimal point come first.
constexpr std::array<std::string_view, 13> kCurrencies{"$",   "US$", "USD", "£",   "GBP", "¥",  "₹",
                                                       "Rs.", "Rs",  "€",   "EUR", "R$",  "CHF"};
constexpr std::size_t kCurrenciesWithPoint = 9;

enum class Measure { Mass, Length, Volume, Duration, Bytes };

struct Unit {
  std::string_view name;  // As `unit_key` spells it.
  Measure measure;
  double size;
};

constexpr std::array<Unit, 32> kUnits{{
    {"mg", Measure::Mass, 1e-3},
    {"g", Measure::Mass, 1},
    {"kg", Measure::Mass, 1e3},
    {"t", Measure::Mass, 1e6},
    {"oz", Measure::Mass, 28.349523125},
    {"lb", Measure::Mass, 453.59237},
    {"mm", Measure::Length, 1e-3},
    {"cm", Measure::Length, 1e-2},
    {"m", Measure::Length, 1},
    {"km", Measure::Length, 1e3},
    {"in", Measure::Length, 0.0254},
    {"ft", Measure::Length, 0.3048},
    {"mi", Measure::Length, 1609.344},
    {"mile", Measure::Length, 1609.344},
    {"ml", Measure::Volume, 1e-3},
    {"cl", Measure::Volume, 1e-2},
    {"l", Measure::Volume, 1},
    {"ms", Measure::Duration, 1e-3},
    {"s", Measure::Duration, 1},
    {"sec", Measure::Duration, 1},
    {"min", Measure::Duration, 60},
    {"minute", Measure::Duration, 60},
    {"h", Measure::Duration, 3600},
    {"hour", Measure::Duration, 3600},
    {"day", Measure::Duration, 86'400},
    {"week", Measure::Duration, 604'800},
    {"month", Measure::Duration, 2'629'746},
    {"year", Measure::Duration, 31'556'952},
    {"kb", Measure::Bytes, 1e3},
    {"mb", Measure::Bytes, 1e6},
    {"gb", Measure::Bytes, 1e9},
    {"tb", Measure::Bytes, 1e12},
}};

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool take_space(std::string_view& text) {
  return take_prefix(text, " ") || take_prefix(text, "\xc2\xa0") ||
         take_prefix(text, "\xe2\x80\xaf");
}

int take_bound(std::string_view& text) {
  if (take_prefix(text, "<=") || take_prefix(text, "<") || take_prefix(text, "≤")) return -1;
  if (take_prefix(text, ">=") || take_prefix(text, ">") || take_prefix(text, "≥")) return 1;
  take_prefix(text, "~");
  return 0;
}

// Up to the last digit of the marks and digits that `text` starts with.
std::string_view take_digits(std::string_view& text) {
  std::size_t end = text.size();
  if (!is_number(text)) {
    const std::size_t run = text.find_first_not_of("0123456789+-.,' \xc2\xa0\xe2\x80\xaf\x88\x92");
    end = text.substr(0, run).find_last_of("0123456789") + 1;
  }
  const std::string_view digits = text.substr(0, end);
  text.remove_prefix(end);
  return digits;
}

// It follows the digits without a space, since "300 K" is a temperature.
double take_multiplier(std::string_view& text, bool is_money) {
  const std::string_view word = text.substr(0, text.find_first_of(" +"));
  const double factor = word == "k" || word == "K"                  ? 1e3
                        : word == "M" || (is_money && word == "m")  ? 1e6
                        : word == "bn" || (is_money && word == "B") ? 1e9
                                                                    : 1;
  if (factor != 1) text.remove_prefix(word.size());
  return factor;
}

bool could_be_unit(std::string_view text) {
  if (text.size() > 1 && (text.ends_with('2') || text.ends_with('3'))) text.remove_suffix(1);
  return text.size() <= kLongestUnit && !text.starts_with('.') &&
         std::ranges::count(text, ' ') <= 1 &&
         text.find_first_of("0123456789,;:-+*=<>()[]#&?!@_") == text.npos;
}

// In lower case and in the singular.
std::string unit_key(std::string_view unit) {
  std::string key(unit);
  for (char& byte : key) byte = byte >= 'A' && byte <= 'Z' ? static_cast<char>(byte + 32) : byte;
  if (key.ends_with('.')) key.pop_back();
  if (key.size() > 2 && key.ends_with('s')) key.pop_back();
  return key;
}

const Unit* find_unit(std::string_view key) {
  const auto* found = std::ranges::find(kUnits, key, &Unit::name);
  return found == kUnits.end() ? nullptr : found;
}

}  // namespace

std::optional<Quantity> split_quantity(std::string_view cell) {
  if (cell.size() > kLongestQuantity) return std::nullopt;
  Quantity quantity;
  if (cell.starts_with('(') && cell.ends_with(')')) {  // As accountants write a loss.
    cell = cell.substr(1, cell.size() - 2);
    quantity.factor = -1;
  }
  quantity.bound = take_bound(cell);
  take_space(cell);
  std::string_view money = cell;
  const bool has_minus = take_prefix(money, "-") || take_prefix(money, "−");
  for (const std::string_view currency : kCurrencies) {
    if (!take_prefix(money, currency)) continue;
    take_space(money);
    cell = money;
    quantity.unit = currency;
    if (has_minus) quantity.factor = -1;
    break;
  }
  quantity.digits = take_digits(cell);
  if (!is_number(quantity.digits)) return std::nullopt;
  quantity.factor *= take_multiplier(cell, !quantity.unit.empty());
  if (take_prefix(cell, "+")) quantity.bound = 1;
  take_space(cell);
  if (!could_be_unit(cell)) return std::nullopt;
  quantity.unit += cell;
  return quantity;
}

std::optional<double> unit_ratio(std::string_view from, std::string_view to) {
  if (from.empty() || from == to) return 1;
  const std::string from_key = unit_key(from);
  const std::string to_key = unit_key(to);
  const Unit* source = find_unit(from_key);
  const Unit* target = find_unit(to_key);
  if (source != nullptr && target != nullptr && source->measure == target->measure)
    return source->size / target->size;
  if (to.empty() || from_key != to_key) return std::nullopt;
  // A milliwatt is not a megawatt.
  if (from_key.starts_with('m') && from_key.size() == 2 && from[0] != to[0]) return std::nullopt;
  return 1;
}

bool is_usual_unit(std::string_view unit) {
  return unit == "%" || std::ranges::count(kCurrencies, unit) > 0 ||
         find_unit(unit_key(unit)) != nullptr;
}

bool implies_decimal_point(std::string_view unit) {
  return std::any_of(kCurrencies.begin(), kCurrencies.begin() + kCurrenciesWithPoint,
                     [&](std::string_view currency) { return unit.starts_with(currency); });
}

}  // namespace surefit
