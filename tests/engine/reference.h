#pragma once

// A naive float64 array, written apart from the engine, from which expected values come.

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "surefit/ops.h"

namespace surefit::testing::reference {

using Index = std::vector<std::int64_t>;
using Values = std::vector<double>;

struct Array {
  Shape shape;
  Values values;  ///< In row-major order.

  /// Broadcasts: surplus leading positions, and positions on axes of size 1, are ignored.
  double at(const Index& index) const;
};
using Arrays = std::vector<Array>;

Array generate(const Shape& shape, const std::function<double(const Index&)>& element);
/// `element` receives one value from each of the broadcast operands.
Array zip(const Arrays& operands, const std::function<double(const Values&)>& element);
/// `fold` receives the values that meet in one result, in row-major order.
Array reduce(const Array& x, const Axes& axes, bool keep_dims,
             const std::function<double(const Values&)>& fold);

Array matmul(Array a, Array b);
Array transpose(const Array& x, std::vector<int> order);
Array slice(const Array& x, std::vector<Slice> slices);
Array pad(const Array& x, const std::vector<std::pair<std::int64_t, std::int64_t>>& widths);
Array concatenate(const Arrays& parts, int axis);
Array gather(const Array& x, const Array& indices, int axis);
Array take_along_axis(const Array& x, const Array& indices, int axis);
Array scatter_add(Array x, const Array& indices, const Array& updates, int axis);

/// The length of the difference, as a share of the length of `expected`.
double relative_error(const Tensor& found, const Tensor& expected);

/// Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
std::array<std::uint32_t, 4> philox(std::array<std::uint32_t, 4> counter,
                                    std::array<std::uint32_t, 2> key);

}  // namespace surefit::testing::reference
