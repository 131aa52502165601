#include "surefit/transformer_layers.h"

#include <array>

#include "keras/format/layers.h"
#include "nn/layer.h"

namespace surefit::keras {
namespace {

Layer einsum_dense(const Json& config) {
  EinsumDenseOptions options{.name = read_layer_options(config).name};
  config.read("bias_axes", options.bias_axes);
  read_weight(config, "kernel", options.kernel_initializer, options.kernel_regularizer);
  read_weight(config, "bias", options.bias_initializer, options.bias_regularizer);
  refuse_lora(config);
  config.allow_only("quantization_config");
  const Json shape = untupled(config["output_shape"]);
  return EinsumDense(config["equation"].as<std::string>(),
                     shape.is_list() ? read_shape(shape) : Shape{shape.as<std::int64_t>()},
                     read_activation(config.member("activation")), options);
}

Layer multi_head_attention(const Json& config) {
  MultiHeadAttentionOptions options{.name = read_layer_options(config).name};
  config.read("value_dim", options.value_dim);
  config.read("dropout", options.dropout);
  config.read("use_bias", options.use_bias);
  config.read("use_causal_mask", options.use_causal_mask);
  config.read("seed", options.seed);
  if (const auto shape = config.find("output_shape")) {
    options.output_shape = read_integers<std::int64_t>(untupled(*shape));
  }
  if (const auto axes = config.find("attention_axes")) {
    const std::vector<int> list = read_integers<int>(untupled(*axes));
    if (list != std::vector{1} && list != std::vector{-2}) {
      axes->refuse("expected [1], the steps of [batch, steps, features], got {}", axes->describe());
    }
  }
  read_weight(config, "kernel", options.kernel_initializer, options.kernel_regularizer);
  read_weight(config, "bias", options.bias_initializer, options.bias_regularizer);
  // Keras would apply it to each projection as well as to the output.
  config.allow_only("activity_regularizer");
  config.allow_only("use_gate", "false");
  config.allow_only("sliding_window");
  config.ignore({"flash_attention"});
  const auto heads = config["num_heads"].as<std::int64_t>();
  return MultiHeadAttention(heads, config["key_dim"].as<std::int64_t>(), options);
}

constexpr auto kTransformerLayers = std::to_array<Class<Layer>>({
    {"EinsumDense", einsum_dense},
    {"MultiHeadAttention", multi_head_attention},
});

}  // namespace

LayerClasses transformer_layers() { return kTransformerLayers; }

}  // namespace surefit::keras
