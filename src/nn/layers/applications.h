#pragma once

// The layers that `keras.applications` defines for its own use. They are only read from files.

#include <string>
#include <string_view>

#include "nn/layer.h"

namespace surefit {

/// ConvNeXt's LayerScale: x * gamma, whose `size` values start as `initial`.
Layer layer_scale(double initial, std::int64_t size, const std::string& name);
/// ConvNeXt's StochasticDepth: dropout of whole samples.
Layer stochastic_depth(double rate, const std::string& name);
/// InceptionResNetV2's CustomScaleLayer: the first input plus `scale` times the second.
Layer scaled_residual(double scale, const std::string& name);

/// The Python module in which Keras finds a layer's class.
std::string_view keras_module_of(const LayerImpl& layer);

}  // namespace surefit
