// Embedding, Masking and SpatialDropout1D.

#include <cmath>

#include "nn/layers/arguments.h"
#include "ops/indexing.h"
#include "ops/promotion.h"
#include "surefit/ops.h"
#include "surefit/sequence_layers.h"

namespace surefit {
namespace {

class EmbeddingLayer : public UnaryLayer {
 public:
  EmbeddingLayer(std::int64_t ids, std::int64_t width, const EmbeddingOptions& options)
      : UnaryLayer("Embedding", "embedding", options.name),
        ids_(checked_size(*this, "input_dim", ids)),
        width_(checked_size(*this, "output_dim", width)),
        options_(options) {
    set_activity_regularizer(options.activity_regularizer);
  }

 private:
  void build(const Shape& /*input*/) override {
    embeddings_ = add_weight("embeddings", {ids_, width_}, options_.embeddings_initializer,
                             options_.embeddings_regularizer);
  }

  Tensor call(const Tensor& x, CallContext& /*context*/) override {
    // A plain cast would take NaN for id 0.
    const Tensor ids = is_floating(x.dtype()) ? where(is_nan(x), -1.0, x) : x;
    const Tensor vectors = gather_unchecked(embeddings_, checked_index(ids, ids_));
    return options_.mask_zero ? with_mask(vectors, not_equal(x, 0)) : vectors;
  }

  Config config() const override {
    return {{"input_dim", ids_},
            {"output_dim", width_},
            {"mask_zero", options_.mask_zero},
            {"embeddings_initializer", described(options_.embeddings_initializer)},
            {"embeddings_regularizer", nested_or_none(options_.embeddings_regularizer)}};
  }

  std::int64_t ids_;
  std::int64_t width_;
  EmbeddingOptions options_;
  Variable embeddings_;
};

class MaskingLayer : public UnaryLayer {
 public:
  MaskingLayer(double value, const std::string& name)
      : UnaryLayer("Masking", "masking", name), value_(value) {
    if (!std::isfinite(value)) refuse("mask_value must be finite, got {}", value);
  }

 private:
  Tensor call(const Tensor& input, CallContext& /*context*/) override {
    if (input.rank() < 2) {
      refuse("expected input of shape [batch, ..., features], got {}", to_string(input.shape()));
    }
    const Tensor x = as_float32(input);
    const Tensor real = any(not_equal(x, value_), -1);
    return with_mask(value_ == 0 ? x : where(expand_dims(real, -1), x, 0.0), real);
  }

  Config config() const override { return {{"mask_value", value_}}; }

  double value_;
};

class SpatialDropoutLayer : public UnaryLayer {
 public:
  SpatialDropoutLayer(double rate, const SpatialDropoutOptions& options)
      : UnaryLayer("SpatialDropout1D", "spatial_dropout1d", options.name),
        rate_(rate),
        seed_(options.seed),
        generator_(add_generator(options.seed)) {
    require_rate(*this, "rate", rate);
  }

  bool keeps_mask() const override { return true; }
  std::string activation_after(const std::string& before) const override { return before; }

  Description describe() const override {
    Description description = UnaryLayer::describe();
    description.config.erase("trainable");  // Keras's constructor refuses it.
    return description;
  }

 private:
  Tensor call(const Tensor& x, CallContext& context) override {
    require_spatial(*this, x.shape(), 1);
    if (!context.training || rate_ == 0) return as_float32(x);
    return x * dropout_factors(generator_, {x.dim(0), 1, x.dim(2)}, rate_);
  }

  Config config() const override {
    return {{"rate", rate_}, {"seed", or_none<std::int64_t>(seed_)}};
  }

  double rate_;
  std::optional<std::uint64_t> seed_;
  random::Generator generator_;
};

}  // namespace

Embedding::Embedding(std::int64_t input_dim, std::int64_t output_dim,
                     const EmbeddingOptions& options)
    : Layer(std::make_shared<EmbeddingLayer>(input_dim, output_dim, options)) {}

Masking::Masking(double mask_value, const LayerOptions& options)
    : Layer(std::make_shared<MaskingLayer>(mask_value, options.name)) {}

SpatialDropout1D::SpatialDropout1D(double rate, const SpatialDropoutOptions& options)
    : Layer(std::make_shared<SpatialDropoutLayer>(rate, options)) {}

}  // namespace surefit
