#pragma once

// Between the literals of kernels and scalar tensors.

#include "ir/scalar_op.h"
#include "surefit/tensor.h"

namespace surefit {

/// The only element of a CPU tensor that has elements.
Literal literal_of(const Tensor& x);
/// A CPU scalar. `literal` must be in the range of `dtype`.
Tensor scalar_of(const Literal& literal, DType dtype);

}  // namespace surefit
