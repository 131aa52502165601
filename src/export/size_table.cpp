#include "export/size_table.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace surefit::exporting {

using std::int64_t;

std::optional<int64_t> fixed(const Size& size) {
  const bool is_fixed = std::ranges::count(size, size[0]) == std::ssize(size);
  return is_fixed ? std::optional(size[0]) : std::nullopt;
}

void SizeTable::learn(const Size& size, const Name& tensor, int64_t axis) {
  if (!fixed(size) && std::ranges::count(axes_, size, &Axis::size) == 0)
    axes_.push_back({size, tensor, axis});
}

Name SizeTable::name_of(const Axis& axis) {
  Name& name = names_[axis.size];
  if (name.empty())
    name = onnx_->add("Shape", {axis.tensor}, {{"start", axis.axis}, {"end", axis.axis + 1}});
  return name;
}

Name SizeTable::with(const char* op, const Name& x, int64_t number) {
  const int64_t neutral = op == std::string_view("Add") ? 0 : 1;
  return number == neutral ? x : onnx_->add(op, {x, onnx_->list({number})});
}

/// (a * x + b) / c, which leaves no remainder.
std::optional<Name> SizeTable::as_line(const Size& size) {
  if (const auto value = fixed(size)) return onnx_->list({*value});
  if (const auto same = std::ranges::find(axes_, size, &Axis::size); same != axes_.end())
    return name_of(*same);
  for (const Axis& axis : axes_) {
    const auto [low, high] = std::ranges::minmax_element(axis.size);
    const int64_t rise = size[high - axis.size.begin()] - size[low - axis.size.begin()];
    const int64_t common = std::gcd(rise, *high - *low);
    const int64_t a = rise / common;
    const int64_t c = (*high - *low) / common;
    // Unsigned, so that a wrong guess at large sizes wraps.
    const auto offset = [&](std::uint64_t y, std::uint64_t x) {
      return static_cast<int64_t>(c * y - a * x);
    };
    if (const auto b = fixed(each_trace(offset, size, axis.size)))
      return with("Div", with("Add", with("Mul", name_of(axis), a), *b), c);
  }
  return std::nullopt;
}

std::optional<Name> SizeTable::as_product(const Size& size, int factors) {
  if (auto name = as_line(size); name || factors == 1) return name;
  for (const Axis& axis : axes_) {
    if (std::ranges::min(axis.size) <= 0 || fixed(each_trace(std::modulus(), size, axis.size)) != 0)
      continue;
    if (const auto rest = as_product(each_trace(std::divides(), size, axis.size), factors - 1))
      return onnx_->add("Mul", {name_of(axis), *rest});
  }
  return std::nullopt;
}

std::optional<Name> SizeTable::as_sum(const Size& size) {
  for (const Axis& axis : axes_) {
    if (const auto rest = as_product(each_trace(std::minus(), size, axis.size), 2))
      return onnx_->add("Add", {*rest, name_of(axis)});
    if (const auto rest = as_product(each_trace(std::plus(), size, axis.size), 2))
      return onnx_->add("Sub", {*rest, name_of(axis)});
  }
  return std::nullopt;
}

/// x / k rounded down or up, alone or times k. Any other offset could not be told from its
/// neighbours by so few values.
std::optional<Name> SizeTable::as_quotient(const Size& size) {
  constexpr int64_t kLargestDivisor = 128;
  for (int64_t k = 2; k <= kLargestDivisor; ++k) {
    for (const Axis& axis : axes_) {
      for (const auto& [offset, factor] :
           {std::pair<int64_t, int64_t>{0, 1}, {k - 1, 1}, {0, k}, {k - 1, k}}) {
        const auto formula = [&, b = offset, m = factor](int64_t x) { return (x + b) / k * m; };
        if (each_trace(formula, axis.size) == size)
          return with("Mul", with("Div", with("Add", name_of(axis), offset), k), factor);
      }
    }
  }
  return std::nullopt;
}

std::optional<Name> SizeTable::find(const Size& size) {
  constexpr int kMostFactors = 4;
  if (const auto known = names_.find(size); known != names_.end()) return known->second;
  std::optional<Name> name = as_product(size, kMostFactors);
  if (!name) name = as_sum(size);
  if (!name) name = as_quotient(size);
  if (name) names_[size] = *name;
  return name;
}

std::optional<Name> SizeTable::find_power(const std::vector<double>& numbers) {
  for (const Axis& axis : axes_) {
    for (const double exponent : {1.0, -1.0, 0.5, -0.5}) {
      std::vector<double> factors(numbers.size());
      for (std::size_t i = 0; i < numbers.size(); ++i)
        factors[i] = numbers[i] / std::pow(static_cast<double>(axis.size[i]), exponent);
      const auto agrees = [&](double each) { return std::abs(each / factors[0] - 1) < 1e-6; };
      if (!std::ranges::all_of(factors, agrees)) continue;
      const Name power = onnx_->add("Pow", {onnx_->cast(name_of(axis), DType::Float64),
                                            onnx_->scalar(exponent, DType::Float64)});
      return onnx_->add("Mul", {power, onnx_->scalar(factors[0], DType::Float64)});
    }
  }
  return std::nullopt;
}

}  // namespace surefit::exporting
