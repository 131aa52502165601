#pragma once

// What to train towards when the user has not said it all.

#include <string>

#include "surefit/data.h"
#include "surefit/model.h"

namespace surefit::cli {

/// The loss that the model's last layer and the labels call for. Builds the model if need be.
Loss infer_loss(const Model& model, const Samples& samples);

/// The loss of this name. A cross-entropy takes logits if the model ends in them.
Loss loss_for(const Model& model, const std::string& name);

/// Accuracy, measured as `loss` sees the outputs. Nothing for a regression.
std::vector<Metric> default_metrics(const Loss& loss);

/// Such as "binary_crossentropy from logits".
std::string describe_loss(const Loss& loss);

}  // namespace surefit::cli
