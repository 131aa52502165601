#include "models/bert/keras_config.h"

#include "keras/format/layers.h"
#include "models/bert/model.h"
#include "nn/layer.h"

namespace surefit::keras {
namespace {

template <class Options>
Options read_bert_options(const Json& config) {
  Options options{.name = read_layer_options(config).name};
  config.read("token_types", options.token_types);
  return options;
}

Model new_bert(const std::string& class_name, const Json& config) {
  BertConfig bert;
  config.read("model_type", bert.model_type);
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
void read_layer_list(const std::optional<Json>& list, const Model& model,
                     void (*set)(LayerImpl&, bool)) {
  if (!list) return;
  const std::vector<LayerImpl*> layers = LayerImpl::of(model).all_layers();
  std::vector<bool> listed(layers.size());
  for (const Json& item : list->items()) {
    const auto position = item.as<std::uint64_t>();
    if (position < 1 || position >= layers.size()) {
      item.refuse("expected a layer's place, from 1 to {}, got {}", layers.size() - 1, position);
    }
    listed[position] = true;
  }
  for (std::size_t i = 1; i < layers.size(); ++i) set(*layers[i], listed[i]);
}

}  // namespace

Model read_bert_config(const std::string& class_name, const Json& config) {
  Model model = new_bert(class_name, config);
  read_layer_basics(config, model);
  read_layer_list(config.find("frozen_layers"), model,
                  [](LayerImpl& layer, bool frozen) { layer.set_trainable(!frozen); });
  read_layer_list(config.find("mixed_layers"), model, [](LayerImpl& layer, bool mixed) {
    layer.set_compute_dtype(mixed ? DType::BFloat16 : DType::Float32);
  });
  return model;
}

}  // namespace surefit::keras
