#include "models/bert/layers.h"

#include "models/bert/family.h"
#include "nn/activations.h"
#include "nn/layer.h"
#include "ops/promotion.h"
#include "surefit/attention.h"
#include "surefit/normalization_layers.h"
#include "surefit/ops.h"
#include "surefit/sequence_layers.h"
#include "surefit/transformer_layers.h"

namespace surefit {
namespace {

Tensor tanh_gelu(const Tensor& x) { return gelu(x, true); }

/// Under Hugging Face's names.
constexpr NamedActivation kHiddenActivations[] = {
    {"gelu", [](const Tensor& x) { return gelu(x); }},
    {"gelu_new", tanh_gelu},
    {"gelu_pytorch_tanh", tanh_gelu},
    {"relu", relu},
    {"silu", [](const Tensor& x) { return x * sigmoid(x); }, "swish"},
};

Layer built(const Layer& layer, std::int64_t features) {
  LayerImpl::of(layer).build_once({{kAnySize, features}});
  return layer;
}

Initializer fresh_values(const BertConfig& config) {
  return initializers::RandomNormal({.stddev = config.initializer_range});
}

Layer table(const BertConfig& config, std::int64_t rows, const std::string& name) {
  return built(Embedding(rows, config.hidden_size,
                         {.embeddings_initializer = fresh_values(config), .name = name}),
               kAnySize);
}

Layer norm(const BertConfig& config, const std::string& name) {
  return built(LayerNormalization({.epsilon = config.layer_norm_eps, .name = name}),
               config.hidden_size);
}

class EmbeddingsLayer : public LayerImpl {
 public:
  explicit EmbeddingsLayer(const BertConfig& config)
      : LayerImpl("BertEmbeddings", "", "embeddings"),
        family_(family_of(config)),
        padding_(config.pad_token_id),
        words_(inner(table(config, config.vocab_size, "word_embeddings"))),
        positions_(inner(table(config, config.max_position_embeddings, "position_embeddings"))),
        types_(family_ == BertFamily::DistilBert
                   ? std::nullopt
                   : std::optional(
                         inner(table(config, config.type_vocab_size, "token_type_embeddings")))),
        norm_(inner(norm(config, "embeddings_norm"))),
        dropout_(inner(Dropout(config.hidden_dropout_prob, {.name = "embeddings_dropout"}))) {
    build_once({});
  }

 private:
  Layer inner(const Layer& layer) {
    add_sublayer(layer.name(), layer);
    return layer;
  }

  /// RoBERTa counts the real tokens, from the number after the padding's id. The others count all,
  /// so one lookup serves the whole batch.
  Tensor positions_of(const Tensor& ids) const {
    const Tensor steps = arange(ids.dim(1));
    if (family_ != BertFamily::Roberta) return expand_dims(steps, 0);
    const Tensor real = cast(not_equal(ids, padding_), steps.dtype());
    const Tensor so_far = cast(steps <= expand_dims(steps, 1), steps.dtype());
    return sum(expand_dims(real, 1) * so_far, -1) * real + padding_;
  }

  Tensors forward(const Tensors& inputs, CallContext& context) override {
    const Tensor& ids = inputs.at(0);
    Tensor summed = as_float32(context.call(words_, ids));
    if (types_) {
      summed = summed +
               context.call(*types_, inputs.size() > 1 ? inputs[1] : zeros({1, 1}, DType::Int32));
    }
    summed = summed + context.call(positions_, positions_of(ids));
    return {context.call(dropout_, context.call(norm_, summed))};
  }

  BertFamily family_;
  std::int64_t padding_;
  Layer words_;
  Layer positions_;
  std::optional<Layer> types_;
  Layer norm_;
  Layer dropout_;
};

class BlockLayer : public UnaryLayer {
 public:
  BlockLayer(const BertConfig& config, std::int64_t number)
      : UnaryLayer("BertBlock", "", fmt::format("block_{}", number)),
        heads_(config.num_attention_heads),
        rate_(config.attention_probs_dropout_prob),
        activation_(
            look_up<ActivationFunction>("hidden_act", config.hidden_act, kHiddenActivations).value),
        generator_(add_generator({})),
        projections_(dense(config, "query_key_value", config.hidden_size, 3 * config.hidden_size)),
        after_attention_(ending(config, "attention", config.hidden_size)),
        intermediate_(dense(config, "intermediate", config.hidden_size, config.intermediate_size)),
        after_intermediate_(ending(config, "output", config.intermediate_size)) {
    build_once({{}});
  }

  bool keeps_mask() const override { return true; }

 private:
  /// How both halves of the block end.
  struct Ending {
    Layer dense;
    Layer dropout;
    Layer norm;

    Tensor operator()(const Tensor& x, const Tensor& residual, CallContext& context) const {
      return context.call(norm, context.call(dropout, context.call(dense, x)) + residual);
    }
  };

  std::string inner_name(const std::string& role) const { return name() + "_" + role; }

  Layer inner(const std::string& role, const Layer& layer) {
    add_sublayer(role, layer);
    return layer;
  }

  Layer dense(const BertConfig& config, const std::string& role, std::int64_t inputs,
              std::int64_t units) {
    return inner(role, bert_dense(config, inputs, units, inner_name(role)));
  }

  Ending ending(const BertConfig& config, const std::string& half, std::int64_t inputs) {
    const bool drops = half != "attention" || family_of(config) != BertFamily::DistilBert;
    return {dense(config, half + "_dense", inputs, config.hidden_size),
            inner(half + "_dropout", Dropout(drops ? config.hidden_dropout_prob : 0,
                                             {.name = inner_name(half + "_dropout")})),
            inner(half + "_norm", norm(config, inner_name(half + "_norm")))};
  }

  Tensor call(const Tensor& x, CallContext& context) override {
    if (x.rank() != 3) {
      refuse("expected input of shape [batch, steps, features], got {}", to_string(x.shape()));
    }
    // The steps of all sequences are the rows of one matrix.
    const Tensor rows = reshape(x, {x.dim(0) * x.dim(1), x.dim(2)});
    const Tensor attended = attend(context.call(projections_, rows), x, context.training);
    const Tensor half = after_attention_(reshape(attended, rows.shape()), rows, context);
    const Tensor wide = activation_(context.call(intermediate_, half));
    return reshape(after_intermediate_(wide, half, context), x.shape());
  }

  Tensor attend(const Tensor& projected, const Tensor& x, bool training) const {
    const std::int64_t batch = x.dim(0);
    const std::int64_t steps = x.dim(1);
    const Tensors parts =
        split(reshape(projected, {batch, steps, 3 * heads_, x.dim(2) / heads_}), 3, 2);
    AttentionOptions options;
    if (const Tensor real = mask_of(x); real.defined()) {
      options.mask = reshape(real, {batch, 1, 1, steps});
    }
    if (training && rate_ > 0) {
      options.dropout = rate_;
      options.random_key = generator_.next();
    }
    return attention(parts[0], parts[1], parts[2], options);
  }

  std::int64_t heads_;
  double rate_;
  ActivationFunction activation_;
  random::Generator generator_;
  Layer projections_;
  Ending after_attention_;
  Layer intermediate_;
  Ending after_intermediate_;
};

}  // namespace

Layer bert_embeddings(const BertConfig& config) {
  return LayerImpl::handle(std::make_shared<EmbeddingsLayer>(config));
}

Layer bert_block(const BertConfig& config, std::int64_t number) {
  return LayerImpl::handle(std::make_shared<BlockLayer>(config, number));
}

Layer bert_dense(const BertConfig& config, std::int64_t inputs, std::int64_t units,
                 const std::string& name, const std::string& activation) {
  return built(Dense(units, activation, {.kernel_initializer = fresh_values(config), .name = name}),
               inputs);
}

}  // namespace surefit
