// Dense, Dropout, Flatten and Rescaling.

#include <algorithm>
#include <cmath>

#include "core/shape.h"
#include "nn/activations.h"
#include "nn/inspect.h"
#include "nn/layer.h"
#include "ops/promotion.h"
#include "surefit/ops.h"
#include "surefit/random.h"

namespace surefit {
namespace {

class DenseLayer : public UnaryLayer {
 public:
  DenseLayer(std::int64_t units, const std::string& activation, const DenseOptions& options)
      : UnaryLayer("Dense", "dense", options.name),
        units_(units),
        activation_(find_activation(activation)),
        options_(options) {
    if (units < 1) refuse("units must be positive, got {}", units);
    set_activity_regularizer(options.activity_regularizer);
  }

  bool keeps_mask() const override { return true; }
  std::string activation_after(const std::string& /*before*/) const override {
    return std::string(activation_.name);
  }

 private:
  void build(const Shape& input) override {
    require_features(input);
    kernel_ = add_weight("kernel", {input.back(), units_}, options_.kernel_initializer,
                         options_.kernel_regularizer);
    if (options_.use_bias) {
      bias_ = add_weight("bias", {units_}, options_.bias_initializer, options_.bias_regularizer);
    }
  }

  Tensor call(const Tensor& x, CallContext& /*context*/) override {
    require_features(x.shape());
    const std::int64_t features = kernel_.shape()[0];
    if (x.dim(-1) != features) {
      const bool flat_fits = element_count(x.shape(), 1, x.shape().size()) == features;
      refuse("built for {} features, got {}{}", features, to_string(x.shape()),
             flat_fits ? "; put Flatten before it" : "");
    }
    // One tall product serves all leading axes.
    const Tensor rows = x.rank() == 2 ? x : reshape(x, {x.size() / features, features});
    const Tensor kernel = kernel_;  // Findings name weights in the order of their first use.
    Tensor y = affine(rows, kernel, bias_.defined() ? bias_.value() : Tensor());
    if (x.rank() > 2) {
      Shape shape = x.shape();
      shape.back() = units_;
      y = reshape(y, shape);
    }
    return activation_.name == "linear" ? y : activation_.value(as_float32(y));
  }

  Config config() const override {
    return {{"units", units_},
            {"activation", std::string(activation_.name)},
            {"use_bias", options_.use_bias},
            {"kernel_initializer", nested(surefit::describe(options_.kernel_initializer))},
            {"bias_initializer", nested(surefit::describe(options_.bias_initializer))},
            {"kernel_regularizer", nested_or_none(options_.kernel_regularizer)},
            {"bias_regularizer", nested_or_none(options_.bias_regularizer)}};
  }

  void require_features(const Shape& input) const {
    if (input.size() < 2 || input.back() == 0) {
      refuse("expected input of shape [batch, ..., features], got {}{}", to_string(input),
             input.size() == 1 ? "; reshape it to [batch, 1] or put Flatten before it" : "");
    }
  }

  std::int64_t units_;
  NamedActivation activation_;
  DenseOptions options_;
  Variable kernel_;
  Variable bias_;
};

class DropoutLayer : public UnaryLayer {
 public:
  DropoutLayer(double rate, const DropoutOptions& options)
      : UnaryLayer("Dropout", "dropout", options.name),
        rate_(rate),
        options_(options),
        generator_(add_generator(options.seed)) {
    if (!(rate >= 0 && rate < 1)) refuse("rate must be at least 0 and below 1, got {}", rate);
  }

  bool keeps_mask() const override { return true; }
  std::string activation_after(const std::string& before) const override { return before; }

 private:
  Tensor call(const Tensor& x, CallContext& context) override {
    if (!context.training || rate_ == 0) return x.dtype() == compute_dtype() ? x : as_float32(x);
    const Tensor keep = random::bernoulli(generator_.next(), mask_shape(x.shape()), 1 - rate_);
    return where(keep, as_float32(x) * (1 / (1 - rate_)), 0.0);
  }

  Config config() const override {
    return {{"rate", rate_},
            {"noise_shape", or_none<Shape>(options_.noise_shape)},
            {"seed", or_none<std::int64_t>(options_.seed)}};
  }

  Shape mask_shape(const Shape& input) const {
    if (!options_.noise_shape) return input;
    Shape mask = *options_.noise_shape;
    bool fits = mask.size() <= input.size();
    for (std::size_t i = 0; fits && i < mask.size(); ++i) {
      const std::int64_t size = input[input.size() - mask.size() + i];
      if (mask[i] == kAnySize) mask[i] = size;
      fits = mask[i] == size || mask[i] == 1;
    }
    if (!fits) {
      refuse("noise_shape {} does not broadcast to the input's {}",
             to_string(*options_.noise_shape), to_string(input));
    }
    return mask;
  }

  double rate_;
  DropoutOptions options_;
  random::Generator generator_;
};

class FlattenLayer : public UnaryLayer {
 public:
  explicit FlattenLayer(const std::string& name) : UnaryLayer("Flatten", "flatten", name) {}

  std::string activation_after(const std::string& before) const override { return before; }

 private:
  Tensor call(const Tensor& x, CallContext& /*context*/) override {
    if (x.rank() == 0) refuse("expected input with a batch axis, got a scalar");
    if (x.rank() == 2) return x;
    return reshape(x, {x.dim(0), element_count(x.shape(), 1, x.shape().size())});
  }
};

class RescalingLayer : public UnaryLayer {
 public:
  using Values = std::vector<double>;

  RescalingLayer(Values scale, Values offset, const std::string& name)
      : UnaryLayer("Rescaling", "rescaling", name),
        scale_(std::move(scale)),
        offset_(std::move(offset)) {
    const auto usable = [](const Values& values) {
      return !values.empty() &&
             std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
    };
    if (!usable(scale_)) refuse("scale must be one finite number or more");
    if (!usable(offset_)) refuse("offset must be one finite number or more");
  }

  bool keeps_mask() const override { return true; }

 private:
  Tensor call(const Tensor& x, CallContext& /*context*/) override {
    const Tensor scaled = as_float32(x) * operand("scale", scale_, x);
    return offset_ == Values{0} ? scaled : scaled + operand("offset", offset_, x);
  }

  Config config() const override {
    const auto value = [](const Values& values) {
      return values.size() == 1 ? Description::Value(values[0]) : Description::Value(values);
    };
    return {{"scale", value(scale_)}, {"offset", value(offset_)}};
  }

  Tensor operand(std::string_view role, const Values& values, const Tensor& x) const {
    if (values.size() == 1) return values[0];
    if (x.rank() < 2 || x.dim(-1) != std::ssize(values)) {
      refuse("{} has {} values, one for each place along the last axis, but the input is {}", role,
             values.size(), to_string(x.shape()));
    }
    return Tensor::from(std::vector<float>(values.begin(), values.end()));
  }

  Values scale_;
  Values offset_;
};

}  // namespace

Dense::Dense(std::int64_t units, const std::string& activation, const DenseOptions& options)
    : Layer(std::make_shared<DenseLayer>(units, activation, options)) {}

Dropout::Dropout(double rate, const DropoutOptions& options)
    : Layer(std::make_shared<DropoutLayer>(rate, options)) {}

Flatten::Flatten(const LayerOptions& options)
    : Layer(std::make_shared<FlattenLayer>(options.name)) {}

Rescaling::Rescaling(double scale, double offset, const LayerOptions& options)
    : Rescaling(std::vector{scale}, std::vector{offset}, options) {}

Rescaling::Rescaling(const std::vector<double>& scale, const std::vector<double>& offset,
                     const LayerOptions& options)
    : Layer(std::make_shared<RescalingLayer>(scale, offset, options.name)) {}

}  // namespace surefit
