#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "surefit/tensor.h"

namespace surefit {

using Ints = std::vector<std::int64_t>;

/// Limits on every tensor. They keep all index arithmetic far from overflow.
constexpr std::size_t kMaxRank = 32;
constexpr std::int64_t kMaxElements = std::int64_t{1} << 48;

/// The number of elements. Throws for a negative size or a shape beyond the limits.
std::int64_t element_count(const Shape& shape);
/// The product of the sizes of the axes [first, last).
std::int64_t element_count(const Shape& shape, std::size_t first, std::size_t last);

/// Elements between neighbours along each axis of a row-major tensor.
Ints contiguous_strides(const Shape& shape);

/// The strides that read a row-major tensor of shape `from` as if it were broadcast to `to`.
Ints broadcast_strides(const Shape& from, const Shape& to);

/// `axis` in [0, rank). Errors name `operation`.
int normalize_axis(std::string_view operation, int axis, std::size_t rank);

/// NumPy's broadcast of two shapes. Errors name `operation`.
Shape broadcast_shapes(std::string_view operation, const Shape& a, const Shape& b);

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

/// All that is known of a tensor before it has elements.
struct TensorType {
  Shape shape;
  DType dtype = DType::Float32;

  std::int64_t size() const { return element_count(shape); }
  std::size_t bytes() const { return static_cast<std::size_t>(size()) * size_of(dtype); }
  bool operator==(const TensorType&) const = default;
};

/// Such as "float32[32, 784]".
std::string to_string(const TensorType& type);

}  // namespace surefit
