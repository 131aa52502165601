#pragma once

#include <string>

#include "surefit/tensor.h"

namespace surefit::testing {

/// A float32 array from tests/data/keras_reference.txt, which real Keras wrote.
Tensor keras(const std::string& name);
/// The same from tests/data/training_reference.txt.
Tensor training_reference(const std::string& name);

}  // namespace surefit::testing
