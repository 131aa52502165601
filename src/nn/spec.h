#pragma once

// Shapes in which some sizes are not known yet, and what layers make of them.

#include <vector>

#include "surefit/tensor.h"

namespace surefit {

class LayerImpl;

/// What is known of a batch before there is one.
struct Spec {
  Shape shape;  ///< With kAnySize for sizes that are not known, the batch's among them.
  DType dtype = DType::Float32;
  int mask_rank = 0;  ///< How many leading axes its mask has. 0 if it has none.
};

using Specs = std::vector<Spec>;

/// Builds `layer` if need be, and tells what it gives for such inputs. Computes nothing. Unknown
/// sizes after the batch's are taken to be equal, so whether they fit shows only with data.
Specs infer_outputs(LayerImpl& layer, const Specs& inputs);

/// Such as "[None, 28, 28]".
std::string with_none(const Shape& shape);

}  // namespace surefit
