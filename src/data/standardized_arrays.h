#pragma once

#include "data/dataset.h"

namespace surefit {

/// The arrays' inputs as float32, shifted and scaled for each place on their last axis, as Keras's
/// Normalization does. Without an `encoding`, the mean 0 and the variance 1 are learnt from them.
Dataset standardized_arrays(const Dataset& arrays, const SharedEncoding& encoding);

}  // namespace surefit
