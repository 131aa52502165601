#pragma once

#include "ir/op_def.h"

namespace surefit {

/// The gradient of an operation, found by differentiating `composite`, which computes the same
/// outputs with other operations. It gets 16-bit floats as float32.
Tensors composite_gradient(const GradArgs& args,
                           Tensors (*composite)(const Tensors& inputs, const Attrs& attrs));

}  // namespace surefit
