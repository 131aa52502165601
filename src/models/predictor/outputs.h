#pragma once

// What a model's outputs mean, for `surefit predict` and the TrainedModel alike.

#include "surefit/predictor.h"

namespace surefit {

/// `outputs` has a row for each sample. Logits become probabilities.
Predictions interpret_outputs(const Model& model, const Tensor& outputs);

}  // namespace surefit
