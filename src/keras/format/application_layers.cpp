#include <array>

#include "keras/format/layers.h"
#include "nn/layers/applications.h"

namespace surefit::keras {
namespace {

Layer read_scaled_residual(const Json& config) {
  return scaled_residual(config["scale"].as<double>(), read_layer_options(config).name);
}

Layer read_layer_scale(const Json& config) {
  return layer_scale(config["init_values"].as<double>(),
                     config["projection_dim"].as<std::int64_t>(), read_layer_options(config).name);
}

Layer read_stochastic_depth(const Json& config) {
  return stochastic_depth(config["drop_path_rate"].as<double>(), read_layer_options(config).name);
}

constexpr auto kApplicationLayers = std::to_array<Class<Layer>>({
    {"CustomScaleLayer", read_scaled_residual},
    {"LayerScale", read_layer_scale},
    {"StochasticDepth", read_stochastic_depth},
});

}  // namespace

LayerClasses application_layers() { return kApplicationLayers; }

}  // namespace surefit::keras
