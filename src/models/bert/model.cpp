#include "models/bert/model.h"

#include <algorithm>
#include <cmath>

#include "core/os/memory.h"
#include "models/bert/family.h"
#include "models/bert/layers.h"
#include "nn/layers/arguments.h"
#include "nn/model.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

constexpr std::int64_t kMaxBlocks = 256;

template <class T>
Description::Value config_value(const T& field) {
  return field;
}

Description::Value config_value(const std::optional<double>& field) {
  return or_none<double>(field);
}

Tensor first_token(const Tensor& x) { return squeeze(slice(x, {{}, {0, 1}}), 1); }

/// What the encoder and the classifier share.
class BertModel : public ModelImpl {
 public:
  const BertConfig& bert_config() const { return config_; }

  std::optional<Shape> sample_shape() const override { return Shape{kAnySize}; }
  std::vector<Listed> listing() const override { return listing_; }
  std::vector<std::string> input_names() const override {
    if (token_types_) return {"input_ids", "token_type_ids"};
    return {"input_ids"};
  }

  /// A file does not list the inner layers, so if they differ it says how, by their places in
  /// `all_layers`.
  Description describe() const override {
    Description description = ModelImpl::describe();
    std::vector<LayerImpl*> inner;
    for (const Layer& layer : sublayers()) {
      std::ranges::copy(LayerImpl::of(layer).all_layers(), std::back_inserter(inner));
    }
    const auto list = [&](const char* key, const auto& holds) {
      std::vector<int> positions;
      for (int i = 0; i < std::ssize(inner); ++i) {
        if (holds(*inner[i])) positions.push_back(i + 1);
      }
      if (positions.size() != (holds(*this) ? inner.size() : 0))
        description.config[key] = positions;
    };
    list("frozen_layers", [](const LayerImpl& layer) { return !layer.trainable(); });
    list("mixed_layers",
         [](const LayerImpl& layer) { return layer.compute_dtype() != DType::Float32; });
    return description;
  }

 protected:
  BertModel(std::string class_name, std::string_view stem, const std::string& name,
            BertConfig config, bool token_types)
      : ModelImpl(std::move(class_name), stem, name),
        config_(std::move(config)),
        token_types_(token_types) {
    check_config();
    check_size();
    build_once({});
  }

  Layer add(const Layer& layer, const Specs& outputs) {
    add_sublayer(layer.name(), layer);
    listing_.push_back({layer, layer.name(), outputs});
    return layer;
  }

  BertFamily family() const { return family_of(config_); }
  Spec each_step() const { return {{kAnySize, kAnySize, config_.hidden_size}}; }
  Spec each_sample() const { return {{kAnySize, config_.hidden_size}}; }

  Config config() const override {
    Config config{{"token_types", token_types_}};
    for_each_bert_field(
        config_, [&](const char* key, const auto& field) { config[key] = config_value(field); });
    if (family() != BertFamily::Bert) config["model_type"] = config_.model_type;
    return config;
  }

  void check_inputs(const Tensors& inputs, const CallContext& context) const {
    if (inputs.size() != input_names().size()) {
      refuse("expected {}, got {} input{}",
             token_types_ ? "token ids and their types" : "only token ids, without token_types",
             inputs.size(), inputs.size() == 1 ? "" : "s");
    }
    const Shape& shape = inputs[0].shape();
    if (shape.size() != 2 || shape[1] == 0) {
      refuse("expected token ids of shape [batch, steps], got {}", to_string(shape));
    }
    if (inputs.back().shape() != shape) {
      refuse("expected token types of the ids' shape, {}, got {}", to_string(shape),
             to_string(inputs.back().shape()));
    }
    if (shape[1] > longest_text(config_) && !context.sizes_stand_in) {
      refuse("takes {} tokens at most (max_position_embeddings), got {}; cut the sequences",
             longest_text(config_), shape[1]);
    }
  }

 private:
  void check_config() const {
    const BertConfig& c = config_;
    if (family() == BertFamily::DistilBert && token_types_)
      refuse("DistilBERT has no token types; leave token_types out");
    checked_size(*this, "vocab_size", c.vocab_size);
    checked_size(*this, "hidden_size", c.hidden_size);
    checked_size(*this, "num_attention_heads", c.num_attention_heads);
    checked_size(*this, "intermediate_size", c.intermediate_size);
    checked_size(*this, "max_position_embeddings", c.max_position_embeddings);
    checked_size(*this, "type_vocab_size", c.type_vocab_size);
    if (c.num_hidden_layers < 1 || c.num_hidden_layers > kMaxBlocks) {
      refuse("num_hidden_layers must be from 1 to {}, got {}", kMaxBlocks, c.num_hidden_layers);
    }
    if (c.hidden_size % c.num_attention_heads != 0) {
      refuse("hidden_size {} is not a multiple of num_attention_heads {}", c.hidden_size,
             c.num_attention_heads);
    }
    if (c.pad_token_id < 0 || c.pad_token_id >= c.vocab_size) {
      refuse("pad_token_id must be from 0 to {}, got {}", c.vocab_size - 1, c.pad_token_id);
    }
    require_rate(*this, "hidden_dropout_prob", c.hidden_dropout_prob);
    require_rate(*this, "attention_probs_dropout_prob", c.attention_probs_dropout_prob);
    require_rate(*this, "classifier_dropout", c.classifier_dropout.value_or(0));
    for (const auto& [key, value] : {std::pair{"initializer_range", c.initializer_range},
                                     std::pair{"layer_norm_eps", c.layer_norm_eps}}) {
      if (!std::isfinite(value) || value < 0) {
        refuse("{} must be finite and not negative, got {}", key, value);
      }
    }
  }

  /// No single weight need be too large for all of them together to be.
  void check_size() const {
    const BertConfig& c = config_;
    const std::int64_t rows = c.vocab_size + c.max_position_embeddings + c.type_vocab_size +
                              c.num_hidden_layers * (4 * c.hidden_size + 2 * c.intermediate_size);
    const double bytes = static_cast<double>(rows) * static_cast<double>(c.hidden_size) * 4;
    if (const auto room = static_cast<double>(os::available_host_memory()); bytes > room) {
      refuse("its weights would take {:.3g} GB, and {:.3g} GB of memory are available", bytes / 1e9,
             room / 1e9);
    }
  }

  BertConfig config_;
  bool token_types_;
  std::vector<Listed> listing_;
};

class Encoder : public BertModel {
 public:
  Encoder(const BertConfig& config, const BertOptions& options)
      : BertModel("Bert", "bert", options.name, config, options.token_types),
        embeddings_(add(bert_embeddings(config), {each_step()})) {
    for (std::int64_t number = 0; number < config.num_hidden_layers; ++number) {
      blocks_.push_back(
          add(naming_errors([&] { return bert_block(config, number); }), {each_step()}));
    }
    if (!options.pooler) return;
    if (family() == BertFamily::DistilBert) refuse("DistilBERT has no pooler; leave that out");
    pooler_ = add(bert_dense(config, config.hidden_size, config.hidden_size, "pooler", "tanh"),
                  {each_sample()});
  }

  std::int64_t call_count() const override { return 8 + 9 * std::ssize(blocks_); }
  std::vector<std::string> output_names() const override {
    if (pooler_) return {"last_hidden_state", "pooler_output"};
    return {"last_hidden_state"};
  }

 private:
  Tensors forward(const Tensors& inputs, CallContext& context) override {
    check_inputs(inputs, context);
    const Tensor& ids = inputs[0];
    const Tensor real =
        mask_of(ids).defined() ? mask_of(ids) : not_equal(ids, bert_config().pad_token_id);
    Tensor x = with_mask(LayerImpl::of(embeddings_)(inputs, context)[0], real);
    for (const Layer& block : blocks_) x = context.call(block, x);
    if (!pooler_) return {x};
    return {x, context.call(*pooler_, first_token(x))};
  }

  Config config() const override {
    Config config = BertModel::config();
    config["pooler"] = pooler_.has_value();
    return config;
  }

  Layer embeddings_;
  std::vector<Layer> blocks_;
  std::optional<Layer> pooler_;
};

class Classifier : public BertModel {
 public:
  Classifier(const BertConfig& config, std::int64_t labels, const BertClassifierOptions& options)
      : BertModel("BertClassifier", "bert_classifier", options.name, config, options.token_types),
        labels_(checked_size(*this, "num_labels", labels)),
        pools_(family() == BertFamily::Bert),
        encoder_(add(
            Bert(config, {.token_types = options.token_types, .pooler = pools_, .name = "bert"}),
            pools_ ? Specs{each_step(), each_sample()} : Specs{each_step()})) {
    if (family() == BertFamily::Roberta) add_dropout("pre_classifier_dropout");
    if (!pools_) {
      head_.push_back(
          add(bert_dense(config, config.hidden_size, config.hidden_size, "pre_classifier",
                         family() == BertFamily::Roberta ? "tanh" : "relu"),
              {each_sample()}));
    }
    add_dropout("dropout");
    head_.push_back(
        add(bert_dense(config, config.hidden_size, labels, "classifier"), {{{kAnySize, labels}}}));
  }

  std::int64_t call_count() const override {
    return 1 + std::ssize(head_) + LayerImpl::of(encoder_).call_count();
  }
  std::vector<std::string> output_names() const override { return {"logits"}; }

 private:
  Tensors forward(const Tensors& inputs, CallContext& context) override {
    check_inputs(inputs, context);
    const Tensors encoded = LayerImpl::of(encoder_)(inputs, context);
    Tensor x = pools_ ? encoded[1] : first_token(encoded[0]);
    for (const Layer& layer : head_) x = context.call(layer, x);
    return {x};
  }

  void add_dropout(const std::string& name) {
    const BertConfig& c = bert_config();
    head_.push_back(
        add(Dropout(c.classifier_dropout.value_or(c.hidden_dropout_prob), {.name = name}),
            {each_sample()}));
    LayerImpl::of(head_.back()).build_once({each_sample().shape});
  }

  Config config() const override {
    Config config = BertModel::config();
    config["num_labels"] = labels_;
    return config;
  }

  std::int64_t labels_;
  bool pools_;
  Layer encoder_;
  std::vector<Layer> head_;
};

}  // namespace

Bert::Bert(const BertConfig& config, const BertOptions& options)
    : Model(std::make_shared<Encoder>(config, options)) {}

BertClassifier::BertClassifier(const BertConfig& config, std::int64_t num_labels,
                               const BertClassifierOptions& options)
    : Model(std::make_shared<Classifier>(config, num_labels, options)) {}

bool is_bert(const Layer& layer) {
  return dynamic_cast<const BertModel*>(&LayerImpl::of(layer)) != nullptr;
}

const BertConfig& bert_config(const Model& model) {
  if (!is_bert(model)) ModelImpl::of(model).refuse("is not a Bert or a BertClassifier");
  return static_cast<const BertModel&>(ModelImpl::of(model)).bert_config();
}

}  // namespace surefit
