#pragma once

// A mask tells the real steps of a padded batch from the padding. As in Keras it travels with its
// tensor from layer to layer, and on to the loss and the metrics. Operations give tensors without
// one, and so do the arguments and results of a compiled function.

#include <cstdint>

#include "surefit/tensor.h"

namespace surefit {

/// bool, with the leading axes of `x`, such as [batch, steps]. Not defined if `x` has no mask.
Tensor mask_of(const Tensor& x);
/// The values of `x`, with this mask, in which any non-zero value is true. A mask that is not
/// defined takes away the one that `x` has.
Tensor with_mask(const Tensor& x, const Tensor& mask);
/// bool [batch, steps], true for the first `lengths[i]` steps of row i. `lengths` is [batch] or
/// [batch, 1].
Tensor length_mask(const Tensor& lengths, std::int64_t steps);

}  // namespace surefit
