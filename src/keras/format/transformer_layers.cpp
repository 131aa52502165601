#include "surefit/transformer_layers.h"

#include <array>

#include "keras/format/layers.h"
#include "models/bert/model.h"
#include "nn/layer.h"

namespace surefit::keras {
namespace {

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
    {"MultiHeadAttention", multi_head_attention},
});

template <class Options>
Options read_bert_options(const Json& config) {
  Options options{.name = read_layer_options(config).name};
  config.read("token_types", options.token_types);
  return options;
}

Model new_bert(const std::string& class_name, const Json& config) {
  BertConfig bert;
  for_each_bert_field(bert, [&](const char* key, auto& field) { config.read(key, field); });
  if (class_name == "BertClassifier") {
    const auto labels = config["num_labels"].as<std::int64_t>();
    return BertClassifier(bert, labels, read_bert_options<BertClassifierOptions>(config));
  }
  auto options = read_bert_options<BertOptions>(config);
  config.read("pooler", options.pooler);
  return Bert(bert, options);
}

/// Calls `set(layer, is_listed)` for each inner layer, the outer ones first, if there is a list.
void read_places(const std::optional<Json>& list, const Model& model,
                 void (*set)(LayerImpl&, bool)) {
  if (!list) return;
  const std::vector<LayerImpl*> layers = LayerImpl::of(model).all_layers();
  std::vector<bool> listed(layers.size());
  for (const Json& item : list->items()) {
    const auto place = item.as<std::uint64_t>();
    if (place < 1 || place >= layers.size()) {
      item.refuse("expected a layer's place, from 1 to {}, got {}", layers.size() - 1, place);
    }
    listed[place] = true;
  }
  for (std::size_t i = 1; i < layers.size(); ++i) set(*layers[i], listed[i]);
}

}  // namespace

LayerClasses transformer_layers() { return kTransformerLayers; }

Model read_bert(const std::string& class_name, const Json& config) {
  Model model = new_bert(class_name, config);
  read_layer_basics(config, model);
  read_places(config.find("frozen_layers"), model,
              [](LayerImpl& layer, bool frozen) { layer.set_trainable(!frozen); });
  read_places(config.find("mixed_layers"), model, [](LayerImpl& layer, bool mixed) {
    layer.set_compute_dtype(mixed ? DType::BFloat16 : DType::Float32);
  });
  return model;
}

}  // namespace surefit::keras
