#pragma once

#include "surefit/tensor.h"

namespace surefit {

/// Undoes a broadcast from `shape`, by summing.
Tensor sum_to_shape(const Tensor& x, const Shape& shape);

}  // namespace surefit
