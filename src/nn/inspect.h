#pragma once

// What readers, writers and the command need to know of a model beyond the public interface.
// To look something up by Keras's name, construct it from the name: an unknown one throws an
// InputError that lists the names known.

#include <optional>
#include <string>

#include "nn/description.h"
#include "surefit/model.h"
#include "surefit/regularizers.h"

namespace surefit {

/// A layer's config holds its name and whether it is trainable. A model's leaves out its layers.
Description describe(const Layer& layer);
Description describe(const Initializer& initializer);
Description describe(const Regularizer& regularizer);
/// As a value in the config of a layer.
Description::Value nested_or_none(const Regularizer& regularizer);
Description describe(const Loss& loss);
Description describe(const Optimizer& optimizer);

/// The shape of one sample: what the Input declares, or else what the model was first given.
std::optional<Shape> sample_shape(const Model& model);

/// The shape of the output for `input_shape`, batch axis included. Builds the layer if need be.
Shape output_shape(const Layer& layer, const Shape& input_shape);

/// The activation that the output comes from, such as "softmax" or "sigmoid", looking past layers
/// that only drop or rearrange values. "linear" if there is none.
std::string output_activation(const Layer& layer);

}  // namespace surefit
