#pragma once

#include "core/shape.h"
#include "surefit/tensor.h"

namespace surefit {

/// The elements of `x` at `starts + steps * i`, for every i in `shape`. All must be inside `x`.
Tensor strided_slice(const Tensor& x, const Shape& shape, const Ints& starts, const Ints& steps);

/// The reverse: zeros of `shape`, with element i of `x` at `starts + steps * i`. Steps are
/// positive.
Tensor spread(const Tensor& x, const Shape& shape, const Ints& starts, const Ints& steps);

/// The elements [start, start + count) of one axis.
Tensor narrow(const Tensor& x, int axis, std::int64_t start, std::int64_t count);

/// Swaps the last two axes.
Tensor swap_last(const Tensor& x);

/// The elements of `x`, not copied, in a tensor that has an identity of its own.
Tensor alias(const Tensor& x);

}  // namespace surefit
