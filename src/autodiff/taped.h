#pragma once

#include "surefit/tensor.h"

namespace surefit {

/// Whether a tape on this thread would record an operation on `x`.
bool is_taped(const Tensor& x);

}  // namespace surefit
