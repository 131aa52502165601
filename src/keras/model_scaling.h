#pragma once

// Stock layers that scale a model's inputs and labels inside it, so that its file gives the same
// answers anywhere. They are known again by their names.

#include <optional>
#include <vector>

#include "nn/model.h"

namespace surefit {

/// For each place on the last axis. No deviation is 0.
struct Scaling {
  std::vector<double> mean;
  std::vector<double> deviation;
};

/// Gives (x - mean) / deviation for batches of this shape.
Layer input_scaling_layer(const Scaling& scaling, const Shape& batch);
/// Gives x * deviation + mean.
Layer label_scaling_layer(const Scaling& scaling, const Shape& batch);
/// Gives either layer other numbers. Returns false, and changes nothing, if it cannot hold them.
bool set_scaling(const Layer& layer, const Scaling& scaling);

struct ScalingLayers {
  std::optional<Layer> inputs{};
  std::optional<Layer> labels{};
};

/// Those that the model begins and ends with.
ScalingLayers scaling_layers(const ModelImpl& model);
/// Those of the model in a .keras file. None for any other file.
ScalingLayers saved_scaling_layers(const std::string& path);
/// Whether those include the labels'. It builds no layer, and so draws no random numbers.
bool saves_label_scaling(const std::string& path);

/// A model, not compiled, that has the layers and the Encoding of `model` between those of
/// `layers` that it lacks. It is `model` itself if it lacks none.
Model with_scaling(const Model& model, const ScalingLayers& layers);

/// The values of `outputs`, which come from `label_scaling`. The gradient of `loss` reaches the
/// weights as it would with scaled labels, so that no learning rate, epsilon, clipping or penalty
/// depends on the labels' units.
Tensor with_scaled_gradient(const Tensor& outputs, const Layer& label_scaling, const Loss& loss);

}  // namespace surefit
