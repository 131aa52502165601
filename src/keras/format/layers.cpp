// One function and one row of a table for each class of layer. This file has the basic ones.

#include "keras/format/layers.h"

#include <algorithm>
#include <array>

#include "nn/layer.h"

namespace surefit::keras {
namespace {

std::string read_name(const Json& config) { return read_layer_options(config).name; }

Layer activation(const Json& config) {
  return Activation(read_activation(config["activation"]), read_layer_options(config));
}

Layer dense(const Json& config) {
  DenseOptions options{.name = read_name(config)};
  config.read("use_bias", options.use_bias);
  read_weight(config, "kernel", options.kernel_initializer, options.kernel_regularizer);
  read_weight(config, "bias", options.bias_initializer, options.bias_regularizer);
  refuse_lora(config);
  config.allow_only("quantization_config");
  const auto units = config["units"].as<std::int64_t>();
  return Dense(units, read_activation(config.member("activation")), options);
}

Layer dropout(const Json& config) {
  DropoutOptions options{.name = read_name(config)};
  if (const auto shape = config.find("noise_shape")) options.noise_shape = read_shape(*shape);
  config.read("seed", options.seed);
  return Dropout(config["rate"].as<double>(), options);
}

Layer elu(const Json& config) {
  double alpha = 1;
  config.read("alpha", alpha);
  return ELU(alpha, read_layer_options(config));
}

Layer flatten(const Json& config) {
  require_channels_last(config);
  return Flatten(read_layer_options(config));
}

Layer leaky_relu(const Json& config) {
  double slope = 0.3;
  // Keras 2 called it alpha.
  config.read(config.find("negative_slope") ? "negative_slope" : "alpha", slope);
  return LeakyReLU(slope, read_layer_options(config));
}

Layer relu(const Json& config) {
  ReLUOptions options{.name = read_name(config)};
  config.read("max_value", options.max_value);
  config.read("negative_slope", options.negative_slope);
  config.read("threshold", options.threshold);
  return ReLU(options);
}

Layer rescaling(const Json& config) {
  const auto offset = config.find("offset");
  return Rescaling(read_numbers(config["scale"]), offset ? read_numbers(*offset) : std::vector{0.0},
                   read_layer_options(config));
}

Layer softmax(const Json& config) {
  int axis = -1;
  if (const auto value = config.find("axis")) {
    const bool listed = value->is_list() && value->items().size() == 1;
    axis = (listed ? value->items()[0] : *value).as<int>();
  }
  return Softmax(axis, read_layer_options(config));
}

constexpr auto kLayers = std::to_array<Class<Layer>>({
    {"Activation", activation},
    {"Dense", dense},
    {"Dropout", dropout},
    {"ELU", elu},
    {"Flatten", flatten},
    {"LeakyReLU", leaky_relu},
    {"ReLU", relu},
    {"Rescaling", rescaling},
    {"Softmax", softmax},
});

std::vector<Class<Layer>> all_classes() {
  std::vector<Class<Layer>> classes(kLayers.begin(), kLayers.end());
  for (const auto family :
       {application_layers, augmentation_layers, conv_layers, merge_layers, normalization_layers,
        reshaping_layers, sequence_layers, transformer_layers}) {
    std::ranges::copy(family(), std::back_inserter(classes));
  }
  std::ranges::sort(classes, {}, &Class<Layer>::name);
  return classes;
}

}  // namespace

std::string read_activation(const Json& value) {
  if (value.is_null()) return "linear";
  const auto name = function_name(value);
  if (!name) {
    value.refuse("expected an activation's name, got the class {}; make it a layer of its own",
                 value["class_name"].describe());
  }
  // Tried on its own, so that an unknown name is reported at this very place.
  value.blame([&] { return Activation(*name, {.name = "activation"}); });
  return *name;
}

void read_weight(const Json& config, const std::string& weight, Initializer& initializer,
                 Regularizer& regularizer) {
  if (const auto value = config.find(weight + "_initializer")) {
    initializer = read_initializer(*value);
  }
  regularizer = read_regularizer(config.member(weight + "_regularizer"));
  config.allow_only(weight + "_constraint");
}

void require_channels_last(const Json& config) {
  config.allow_only("data_format", R"("channels_last")");
}

void refuse_lora(const Json& config) {
  config.allow_only("lora_rank");
  config.allow_only("lora_alpha");
}

LayerOptions read_layer_options(const Json& config) {
  LayerOptions options;
  config.read("name", options.name);
  return options;
}

void read_layer_basics(const Json& config, const Layer& layer) {
  // An inner layer that was read with a mixed policy keeps it.
  if (const DType dtype = read_policy(config); dtype != DType::Float32) {
    LayerImpl::of(layer).set_compute_dtype(dtype);
  }
  LayerImpl::of(layer).set_activity_regularizer(
      read_regularizer(config.member("activity_regularizer")));
  bool trainable = true;
  config.read("trainable", trainable);
  if (!trainable) layer.set_trainable(false);
}

Layer read_layer(const Json& object) {
  static const auto classes = all_classes();
  Layer layer = read_object(object, "layer", classes);
  read_layer_basics(object.member("config"), layer);
  object.ignore({"build_config"});  // The shape that the layer met, which follows from the input's.
  return layer;
}

}  // namespace surefit::keras
