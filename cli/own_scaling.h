#pragma once

// The scaling that the command puts around the user's own MODEL.

#include "commands.h"
#include "surefit/dataset.h"

namespace surefit::cli {

/// For --standardize: the compiled model, behind a layer that standardizes as `training` needs.
Model with_standardized_inputs(const Model& model, const Dataset& training);

/// Whether its input goes straight to a Normalization whose config has no statistics.
bool begins_with_blank_normalization(const Model& model);
void adapt_first_layer(const Model& model, const Dataset& training);

/// Whether the compiled model predicts amounts, and nothing in it sets their scale.
bool has_amounts_to_scale(const Model& model, const Dataset& data);
/// Such a model with a last layer that scales its outputs to the labels, unless those are near the
/// mean 0 and the variance 1. One that `has_weights` gets it only if that brings its answers
/// closer.
Model with_scaled_labels(const Model& model, const Dataset& training, bool has_weights);

/// For --relearn: gives the model's layers of both kinds the numbers of `training`.
void relearn_scaling(const Model& model, const Dataset& training);

}  // namespace surefit::cli
