#pragma once

// The composite forms of the two recurrent operations, from which second derivatives come. They
// have the operands that recurrent_kernels.h lists, and the cells of backend/cell_math.h.

#include "ir/attrs.h"
#include "surefit/tensor.h"

namespace surefit {

Tensors recurrence_as_scan(const Tensors& inputs, const Attrs& attrs);
Tensors recurrence_gradient_as_scan(const Tensors& inputs, const Attrs& attrs);

}  // namespace surefit
