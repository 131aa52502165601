#include "surefit/sequence_layers.h"

#include <array>

#include "keras/format/layers.h"

namespace surefit::keras {
namespace {

Layer embedding(const Json& config) {
  EmbeddingOptions options{.name = read_layer_options(config).name};
  config.read("mask_zero", options.mask_zero);
  read_weight(config, "embeddings", options.embeddings_initializer, options.embeddings_regularizer);
  refuse_lora(config);
  config.allow_only("quantization_config");
  config.ignore({"input_length"});  // Keras 3 ignores it too.
  const auto input_dim = config["input_dim"].as<std::int64_t>();
  return Embedding(input_dim, config["output_dim"].as<std::int64_t>(), options);
}

Layer masking(const Json& config) {
  double mask_value = 0;
  config.read("mask_value", mask_value);
  return Masking(mask_value, read_layer_options(config));
}

Layer spatial_dropout_1d(const Json& config) {
  SpatialDropoutOptions options{.name = read_layer_options(config).name};
  config.read("seed", options.seed);
  return SpatialDropout1D(config["rate"].as<double>(), options);
}

RecurrentOptions read_recurrent(const Json& config) {
  RecurrentOptions options{.name = read_layer_options(config).name};
  config.read("return_sequences", options.return_sequences);
  config.read("return_state", options.return_state);
  config.read("go_backwards", options.go_backwards);
  config.read("zero_output_for_mask", options.zero_output_for_mask);
  config.read("dropout", options.dropout);
  config.read("recurrent_dropout", options.recurrent_dropout);
  if (config.has("activation")) options.activation = read_activation(config.member("activation"));
  config.read("use_bias", options.use_bias);
  read_weight(config, "kernel", options.kernel_initializer, options.kernel_regularizer);
  read_weight(config, "recurrent", options.recurrent_initializer, options.recurrent_regularizer);
  read_weight(config, "bias", options.bias_initializer, options.bias_regularizer);
  // As an option, so that Bidirectional's copies have it.
  options.activity_regularizer = read_regularizer(config.member("activity_regularizer"));
  config.read("seed", options.seed);
  config.allow_only("stateful", "false");
  config.ignore({"unroll", "use_cudnn", "implementation"});  // How Keras runs the same sums.
  return options;
}

RecurrentOptions read_gated(const Json& config) {
  RecurrentOptions options = read_recurrent(config);
  if (config.has("recurrent_activation")) {
    options.recurrent_activation = read_activation(config.member("recurrent_activation"));
  }
  return options;
}

Layer simple_rnn(const Json& config) {
  const RecurrentOptions options = read_recurrent(config);
  return SimpleRNN(config["units"].as<std::int64_t>(), options);
}

Layer lstm(const Json& config) {
  RecurrentOptions options = read_gated(config);
  config.read("unit_forget_bias", options.unit_forget_bias);
  return LSTM(config["units"].as<std::int64_t>(), options);
}

Layer gru(const Json& config) {
  const RecurrentOptions options = read_gated(config);
  config.allow_only("reset_after", "true");
  return GRU(config["units"].as<std::int64_t>(), options);
}

Layer bidirectional(const Json& config) {
  BidirectionalOptions options{.name = read_layer_options(config).name};
  if (config.has("merge_mode")) options.merge_mode.reset();
  config.read("merge_mode", options.merge_mode);
  const Layer layer = read_layer(config["layer"]);
  if (const auto value = config.find("backward_layer")) options.backward_layer = read_layer(*value);
  return Bidirectional(layer, options);
}

constexpr auto kSequenceLayers = std::to_array<Class<Layer>>({
    {"Bidirectional", bidirectional},
    {"Embedding", embedding},
    {"GRU", gru},
    {"LSTM", lstm},
    {"Masking", masking},
    {"SimpleRNN", simple_rnn},
    {"SpatialDropout1D", spatial_dropout_1d},
});

}  // namespace

LayerClasses sequence_layers() { return kSequenceLayers; }

}  // namespace surefit::keras
