#pragma once

// What readers and writers of files need to know of a Bert or a BertClassifier. The functions
// throw for a model of any other kind.

#include <cstdint>
#include <string>
#include <vector>

#include "surefit/bert.h"

namespace surefit {

/// Calls `visit(key, field)` for each field of a BertConfig, with its key in BERT's
/// config.json. The model's type is not among them.
template <class Config, class Visit>
void for_each_bert_field(Config& config, const Visit& visit) {
  visit("vocab_size", config.vocab_size);
  visit("hidden_size", config.hidden_size);
  visit("num_hidden_layers", config.num_hidden_layers);
  visit("num_attention_heads", config.num_attention_heads);
  visit("intermediate_size", config.intermediate_size);
  visit("hidden_act", config.hidden_act);
  visit("hidden_dropout_prob", config.hidden_dropout_prob);
  visit("attention_probs_dropout_prob", config.attention_probs_dropout_prob);
  visit("max_position_embeddings", config.max_position_embeddings);
  visit("type_vocab_size", config.type_vocab_size);
  visit("initializer_range", config.initializer_range);
  visit("layer_norm_eps", config.layer_norm_eps);
  visit("pad_token_id", config.pad_token_id);
  visit("classifier_dropout", config.classifier_dropout);
}

/// Whether it is a Bert or a BertClassifier.
bool is_bert(const Layer& layer);
const BertConfig& bert_config(const Model& model);

/// One of our weights, and the tensors of a Hugging Face checkpoint that it is made of.
struct HuggingFaceWeight {
  Variable variable;
  /// One name, or those of the query, the key and the value, which lie side by side along the
  /// variable's last axis. A classifier's encoder has its type in front, as in "bert.".
  std::vector<std::string> names;
  /// Whether each tensor is stored as [outputs, inputs], where ours is [inputs, outputs].
  bool transposed = false;

  /// The shape of each tensor in the checkpoint.
  Shape stored_shape() const;
  /// The present value as the checkpoint holds it: float32 on the CPU, one for each name.
  Tensors stored() const;
  /// The inverse of `stored`. The tensors may have any floating-point dtype.
  void assign(const Tensors& stored) const;
};

/// Hugging Face's modules for a block's layers: the projections, the attention's Dense and norm,
/// the two Dense layers after those, and their norm.
std::vector<std::vector<std::string>> block_modules(const BertConfig& config, std::int64_t block);

/// In the order of `model.weights()`.
std::vector<HuggingFaceWeight> hugging_face_weights(const Model& model);

}  // namespace surefit
