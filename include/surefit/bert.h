#pragma once

// BERT, DistilBERT and RoBERTa, with the numerics of Hugging Face's `transformers`.
//
// The input is token ids [batch, steps], of any length up to `max_position_embeddings`. Steps that
// hold `pad_token_id` are padding, unless the ids carry a mask of their own.

#include <cstdint>
#include <optional>
#include <string>

#include "surefit/model.h"

namespace surefit {

/// The fields of a Hugging Face config.json. The defaults are BERT-base.
struct BertConfig {
  std::int64_t vocab_size = 30522;
  std::int64_t hidden_size = 768;
  std::int64_t num_hidden_layers = 12;
  std::int64_t num_attention_heads = 12;  ///< Must divide `hidden_size`.
  std::int64_t intermediate_size = 3072;
  /// "gelu", "gelu_new" or "gelu_pytorch_tanh" for its tanh form, "relu", or "silu" or "swish".
  std::string hidden_act = "gelu";
  double hidden_dropout_prob = 0.1;
  double attention_probs_dropout_prob = 0.1;
  std::int64_t max_position_embeddings = 512;
  std::int64_t type_vocab_size = 2;
  double initializer_range = 0.02;  ///< The standard deviation of fresh kernels and embeddings.
  double layer_norm_eps = 1e-12;
  std::int64_t pad_token_id = 0;
  std::optional<double> classifier_dropout{};  ///< By default `hidden_dropout_prob`.
  /// "bert", "distilbert" or "roberta". See docs/layers.md for how they differ.
  std::string model_type = "bert";
};

struct BertOptions {
  /// Whether there is a second input, of each token's type. Otherwise all are of type 0.
  bool token_types = false;
  /// Whether there is a second output [batch, hidden_size], computed from the first token's.
  bool pooler = false;
  std::string name{};
};
/// The encoder. It gives [batch, steps, hidden_size], with the padding masked.
class Bert : public Model {
 public:
  explicit Bert(const BertConfig& config = {}, const BertOptions& options = {});
};

struct BertClassifierOptions {
  bool token_types = false;  ///< As for Bert.
  std::string name{};
};
/// Gives logits [batch, num_labels]. Its layers are "bert", a Bert with a pooler, "dropout" and the
/// Dense "classifier". DistilBERT and RoBERTa have the Dense "pre_classifier" in the pooler's
/// place.
class BertClassifier : public Model {
 public:
  BertClassifier(const BertConfig& config, std::int64_t num_labels,
                 const BertClassifierOptions& options = {});
};

}  // namespace surefit
