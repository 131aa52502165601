// Convolution and pooling layers.

#include "surefit/conv_layers.h"

#include <array>

#include "keras/format/layers.h"

namespace surefit::keras {
namespace {

Sizes read_sizes(const Json& value) { return read_integers<std::int64_t>(value); }

template <class Field>
void read_sizes(const Json& config, std::string_view key, Field& field) {
  if (const auto value = config.find(key)) field = read_sizes(*value);
}

/// What all four kinds of convolution have.
template <class Options>
Options read_convolution(const Json& config) {
  Options options{.name = read_layer_options(config).name};
  require_channels_last(config);
  read_sizes(config, "strides", options.strides);
  read_sizes(config, "dilation_rate", options.dilation_rate);
  config.read("padding", options.padding);
  config.read("use_bias", options.use_bias);
  read_weight(config, "bias", options.bias_initializer, options.bias_regularizer);
  return options;
}

template <class Made, class Options>
Layer with_filters(const Json& config, const Options& options) {
  const auto filters = config["filters"].as<std::int64_t>();
  const Sizes kernel_size = read_sizes(config["kernel_size"]);
  return Made(filters, kernel_size, read_activation(config.member("activation")), options);
}

template <class Made>
Layer plain(const Json& config) {
  auto options = read_convolution<ConvOptions>(config);
  config.read("groups", options.groups);
  read_weight(config, "kernel", options.kernel_initializer, options.kernel_regularizer);
  refuse_lora(config);
  return with_filters<Made>(config, options);
}

template <class Made>
Layer transposed(const Json& config) {
  auto options = read_convolution<ConvTransposeOptions>(config);
  read_sizes(config, "output_padding", options.output_padding);
  config.allow_only("groups", "1");  // Keras 2 wrote it.
  read_weight(config, "kernel", options.kernel_initializer, options.kernel_regularizer);
  return with_filters<Made>(config, options);
}

template <class Made>
Layer depthwise(const Json& config) {
  auto options = read_convolution<DepthwiseConvOptions>(config);
  config.read("depth_multiplier", options.depth_multiplier);
  read_weight(config, "depthwise", options.depthwise_initializer, options.depthwise_regularizer);
  const Sizes kernel_size = read_sizes(config["kernel_size"]);
  return Made(kernel_size, read_activation(config.member("activation")), options);
}

template <class Made>
Layer separable(const Json& config) {
  auto options = read_convolution<SeparableConvOptions>(config);
  config.read("depth_multiplier", options.depth_multiplier);
  read_weight(config, "depthwise", options.depthwise_initializer, options.depthwise_regularizer);
  read_weight(config, "pointwise", options.pointwise_initializer, options.pointwise_regularizer);
  return with_filters<Made>(config, options);
}

PoolingOptions read_pooling(const Json& config) {
  PoolingOptions options{.name = read_layer_options(config).name};
  require_channels_last(config);
  read_sizes(config, "strides", options.strides);
  config.read("padding", options.padding);
  return options;
}

template <class Made>
Layer max_pooling(const Json& config) {
  Sizes pool_size = 2;
  read_sizes(config, "pool_size", pool_size);
  return Made(pool_size, read_pooling(config));
}

template <class Made>
Layer average_pooling(const Json& config) {
  const Sizes pool_size = read_sizes(config["pool_size"]);
  return Made(pool_size, read_pooling(config));
}

template <class Made>
Layer global_pooling(const Json& config) {
  GlobalPoolingOptions options{.name = read_layer_options(config).name};
  require_channels_last(config);
  config.read("keepdims", options.keepdims);
  return Made(options);
}

constexpr auto kConvLayers = std::to_array<Class<Layer>>({
    {"AveragePooling1D", average_pooling<AveragePooling1D>},
    {"AveragePooling2D", average_pooling<AveragePooling2D>},
    {"Conv1D", plain<Conv1D>},
    {"Conv1DTranspose", transposed<Conv1DTranspose>},
    {"Conv2D", plain<Conv2D>},
    {"Conv2DTranspose", transposed<Conv2DTranspose>},
    {"DepthwiseConv1D", depthwise<DepthwiseConv1D>},
    {"DepthwiseConv2D", depthwise<DepthwiseConv2D>},
    {"GlobalAveragePooling1D", global_pooling<GlobalAveragePooling1D>},
    {"GlobalAveragePooling2D", global_pooling<GlobalAveragePooling2D>},
    {"GlobalMaxPooling1D", global_pooling<GlobalMaxPooling1D>},
    {"GlobalMaxPooling2D", global_pooling<GlobalMaxPooling2D>},
    {"MaxPooling1D", max_pooling<MaxPooling1D>},
    {"MaxPooling2D", max_pooling<MaxPooling2D>},
    {"SeparableConv1D", separable<SeparableConv1D>},
    {"SeparableConv2D", separable<SeparableConv2D>},
});

}  // namespace

LayerClasses conv_layers() { return kConvLayers; }

}  // namespace surefit::keras
