#pragma once

#include "ir/literal.h"
#include "surefit/tensor.h"

namespace surefit {

/// The dtype in which `operands` meet. A C++ number gives way to a tensor if it fits its dtype.
DType common_dtype(const Tensors& operands);
/// The same, but float32 if that is not floating-point.
DType floating_dtype(const Tensors& operands);

/// `x`, as float32 if it is not floating-point already.
Tensor as_floating(const Tensor& x);
/// The C++ layers and losses compute in float32, whatever they are given.
Tensor as_float32(const Tensor& x);

}  // namespace surefit
