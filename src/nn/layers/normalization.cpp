// BatchNormalization and LayerNormalization.

#include <algorithm>
#include <cmath>

#include "ir/dispatch.h"
#include "nn/layers/arguments.h"
#include "ops/promotion.h"
#include "ops/whole.h"
#include "surefit/normalization_layers.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

struct Moments {
  Tensor mean;
  Tensor variance;
};

// Two passes, because the mean of the squares less the square of the mean cancels in float32.
Moments moments(const Tensor& x, const Axes& axes) {
  return {mean(x, axes, true), variance(x, axes, true)};
}

Moments masked_moments(const Tensor& x, const Axes& axes, const Tensor& mask) {
  const Tensor real = broadcast_to(expand_dims(mask, -1), x.shape());
  const Tensor count = maximum(sum(cast(real, DType::Float32), axes, true), 1.0);
  const Tensor centre = sum(where(real, x, 0.0), axes, true) / count;
  return {centre, sum(square(where(real, x - centre, 0.0)), axes, true) / count};
}

/// Holds gamma and beta, which have one element for each place along `axes`.
template <class Options>
class NormalizationLayer : public UnaryLayer {
 public:
  bool keeps_mask() const override { return true; }

 protected:
  NormalizationLayer(std::string class_name, std::string_view stem, std::vector<int> axes,
                     const Options& options)
      : UnaryLayer(std::move(class_name), stem, options.name),
        options_(options),
        axes_(std::move(axes)) {
    if (!(options.epsilon >= 0) || std::isinf(options.epsilon)) {
      refuse("epsilon must be finite and not negative, got {}", options.epsilon);
    }
    if (axes_.empty()) refuse("axis must name an axis");
    std::ranges::sort(axes_);  // Keras orders the weights' axes so, negative ones first.
  }

  void build(const Shape& input) override {
    sizes_.clear();
    for (const int axis : axes_of(input)) sizes_.push_back(input[axis]);
    if (options_.scale) {
      gamma_ = add_weight("gamma", sizes_, options_.gamma_initializer, options_.gamma_regularizer);
    }
    if (options_.center) {
      beta_ = add_weight("beta", sizes_, options_.beta_initializer, options_.beta_regularizer);
    }
  }

  Config config() const override {
    return {{"epsilon", options_.epsilon},
            {"center", options_.center},
            {"scale", options_.scale},
            {"beta_initializer", described(options_.beta_initializer)},
            {"gamma_initializer", described(options_.gamma_initializer)},
            {"beta_regularizer", nested_or_none(options_.beta_regularizer)},
            {"gamma_regularizer", nested_or_none(options_.gamma_regularizer)}};
  }

  /// The weights' axes, counted from the front of `input`.
  std::vector<int> axes_of(const Shape& input) const {
    const int rank = static_cast<int>(input.size());
    std::vector<int> found;
    for (const int given : axes_) {
      const int axis = given < 0 ? given + rank : given;
      if (axis < 1 || axis >= rank) {
        refuse("axis {} is not one of the axes after the batch's in {}", given, to_string(input));
      }
      if (std::ranges::count(found, axis) > 0) refuse("axis {} is given twice", axis);
      found.push_back(axis);
    }
    return found;
  }

  /// The shape in which the weights broadcast against `input`, which they must suit.
  Shape spread_shape(const Shape& input) const {
    Shape spread(input.size(), 1);
    auto size = sizes_.begin();
    for (const int axis : axes_of(input)) {
      if (input[axis] != *size) {
        refuse("built for size {} along axis {}, got {}", *size, axis, to_string(input));
      }
      spread[axis] = *size++;
    }
    return spread;
  }

  const Options& options() const { return options_; }
  const Shape& sizes() const { return sizes_; }
  const Variable& gamma() const { return gamma_; }
  const Variable& beta() const { return beta_; }

 private:
  Options options_;
  std::vector<int> axes_;
  Shape sizes_;
  Variable gamma_;
  Variable beta_;
};

class BatchNormalizationLayer : public NormalizationLayer<BatchNormalizationOptions> {
 public:
  explicit BatchNormalizationLayer(const BatchNormalizationOptions& given)
      : NormalizationLayer("BatchNormalization", "batch_normalization", {given.axis}, given) {
    if (!(given.momentum >= 0 && given.momentum <= 1)) {
      refuse("momentum must be from 0 to 1, got {}", given.momentum);
    }
  }

 private:
  void build(const Shape& input) override {
    NormalizationLayer::build(input);
    mean_ = add_weight("moving_mean", sizes(), options().moving_mean_initializer, false);
    variance_ =
        add_weight("moving_variance", sizes(), options().moving_variance_initializer, false);
  }

  Tensor call(const Tensor& x, CallContext& context) override {
    const Shape spread = spread_shape(x.shape());
    const Moments used = context.training && trainable() ? observe(x) : Moments{mean_, variance_};
    // All but one multiplication and one addition are done once for each channel.
    Tensor scale = rsqrt(used.variance + options().epsilon);
    if (gamma().defined()) scale = scale * gamma();
    const Tensor shift = beta().defined() ? beta() - used.mean * scale : -used.mean * scale;
    return as_float32(x) * reshape(scale, spread) + reshape(shift, spread);
  }

  /// The batch's moments for each channel. The moving averages take a step toward them.
  Moments observe(const Tensor& x) const {
    const int channels = axes_of(x.shape())[0];
    std::vector<int> others;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (axis != channels) others.push_back(axis);
    }
    const Tensor mask = mask_of(x);
    if (mask.defined() && mask.rank() != x.rank() - 1) {
      refuse("the mask must have all axes of {} but the last, got {}", to_string(x.shape()),
             to_string(mask.shape()));
    }
    Moments batch = mask.defined() ? masked_moments(as_float32(x), others, mask)
                                   : moments(as_float32(x), others);
    const auto follow = [&](const Variable& average, Tensor& moment) {
      moment = reshape(moment, sizes());
      average.assign(average * options().momentum +
                     stop_gradient(moment) * (1 - options().momentum));
    };
    follow(mean_, batch.mean);
    follow(variance_, batch.variance);
    return batch;
  }

  Config config() const override {
    Config config = NormalizationLayer::config();
    config["axis"] = std::int64_t{options().axis};
    config["momentum"] = options().momentum;
    config["moving_mean_initializer"] = described(options().moving_mean_initializer);
    config["moving_variance_initializer"] = described(options().moving_variance_initializer);
    return config;
  }

  Variable mean_;
  Variable variance_;
};

class LayerNormalizationLayer : public NormalizationLayer<LayerNormalizationOptions> {
 public:
  explicit LayerNormalizationLayer(const LayerNormalizationOptions& given)
      : NormalizationLayer("LayerNormalization", "layer_normalization", given.axis, given) {}

 private:
  Tensor call(const Tensor& input, CallContext& /*context*/) override {
    const Tensor x = as_float32(input);
    const Shape spread = spread_shape(x.shape());
    const std::vector<int> axes = axes_of(x.shape());
    const int first = std::ranges::min(axes);
    if (stays_whole(x) && first + std::ssize(axes) == x.rank()) {
      const Shape shape(x.shape().begin() + first, x.shape().end());
      return invoke(kWhole,
                    {x, gamma().defined() ? reshape(gamma(), shape) : ones(shape),
                     beta().defined() ? reshape(beta(), shape) : zeros(shape)},
                    WholeAttrs{WholeAttrs::Operation::LayerNormalization, type_of(x), first,
                               options().epsilon});
    }
    const Moments sample = moments(x, axes);
    Tensor y = (x - sample.mean) * rsqrt(sample.variance + options().epsilon);
    if (gamma().defined()) y = y * reshape(gamma(), spread);
    return beta().defined() ? y + reshape(beta(), spread) : y;
  }

  Config config() const override {
    Config config = NormalizationLayer::config();
    config["axis"] = options().axis;
    return config;
  }
};

}  // namespace

BatchNormalization::BatchNormalization(const BatchNormalizationOptions& options)
    : Layer(std::make_shared<BatchNormalizationLayer>(options)) {}

LayerNormalization::LayerNormalization(const LayerNormalizationOptions& options)
    : Layer(std::make_shared<LayerNormalizationLayer>(options)) {}

}  // namespace surefit
