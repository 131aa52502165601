#include "surefit/normalization_layers.h"

#include <array>

#include "keras/format/layers.h"
#include "keras/format/operands.h"

namespace surefit::keras {
namespace {

template <class Options>
Options read_normalization(const Json& config) {
  Options options{.name = read_layer_options(config).name};
  config.read("epsilon", options.epsilon);
  config.read("center", options.center);
  config.read("scale", options.scale);
  read_weight(config, "beta", options.beta_initializer, options.beta_regularizer);
  read_weight(config, "gamma", options.gamma_initializer, options.gamma_regularizer);
  return options;
}

Layer batch_normalization(const Json& config) {
  auto options = read_normalization<BatchNormalizationOptions>(config);
  if (const auto value = config.find("axis")) {
    const std::vector<int> axes = read_integers<int>(*value);
    if (axes.size() != 1) value->refuse("expected one axis, got {}", axes.size());
    options.axis = axes[0];
  }
  config.read("momentum", options.momentum);
  if (const auto value = config.find("moving_mean_initializer")) {
    options.moving_mean_initializer = read_initializer(*value);
  }
  if (const auto value = config.find("moving_variance_initializer")) {
    options.moving_variance_initializer = read_initializer(*value);
  }
  config.allow_only("synchronized", "false");
  config.allow_only("renorm", "false");
  config.ignore({"renorm_clipping", "renorm_momentum"});  // They act only with renorm.
  return BatchNormalization(options);
}

Layer layer_normalization(const Json& config) {
  auto options = read_normalization<LayerNormalizationOptions>(config);
  if (const auto value = config.find("axis")) options.axis = read_integers<int>(*value);
  config.allow_only("rms_scaling", "false");
  return LayerNormalization(options);
}

std::vector<double> read_statistics(const Json& value) {
  if (value.is_null()) return {};
  const Tensor array = read_array(value);
  if (array.rank() > 1 && array.size() != array.dim(-1)) {
    value.refuse(
        "expected a number or one list, got an array of {}; for statistics along several axes, "
        "give them to the layer with set_weights",
        to_string(array.shape()));
  }
  return array.to_vector<double>();
}

Layer normalization(const Json& config) {
  NormalizationOptions options{.mean = read_statistics(config.member("mean")),
                               .variance = read_statistics(config.member("variance")),
                               .name = read_layer_options(config).name};
  if (config.has("axis")) {
    const Json axis = untupled(config.member("axis"));
    options.axis = axis.is_null() ? std::vector<int>() : read_integers<int>(axis);
  }
  config.read("invert", options.invert);
  return Normalization(options);
}

constexpr auto kNormalizationLayers = std::to_array<Class<Layer>>({
    {"BatchNormalization", batch_normalization},
    {"LayerNormalization", layer_normalization},
    {"Normalization", normalization},
});

}  // namespace

LayerClasses normalization_layers() { return kNormalizationLayers; }

}  // namespace surefit::keras
