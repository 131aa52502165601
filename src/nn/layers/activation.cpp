// The layers that apply one function and have no weights.

#include <cmath>
#include <functional>

#include "nn/activations.h"
#include "nn/layer.h"
#include "ops/promotion.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

struct Function {
  Description description;
  std::string_view stem;        ///< Of the layer's default name.
  std::string_view activation;  ///< The name of the function's family.
  std::function<Tensor(const Tensor&)> apply;
};

class FunctionLayer : public UnaryLayer {
 public:
  FunctionLayer(Function function, const std::string& name)
      : UnaryLayer(function.description.class_name, function.stem, name),
        function_(std::move(function)) {}

  bool keeps_mask() const override { return true; }
  std::string activation_after(const std::string& before) const override {
    return function_.activation == "linear" ? before : std::string(function_.activation);
  }

 private:
  Tensor call(const Tensor& x, CallContext& /*context*/) override {
    try {
      return function_.apply(as_float32(x));
    } catch (const InputError& error) {
      refuse("{}", error.what());
    }
  }

  Config config() const override { return function_.description.config; }

  Function function_;
};

std::shared_ptr<LayerImpl> make_layer(Function function, const std::string& name) {
  return std::make_shared<FunctionLayer>(std::move(function), name);
}

Function named_function(const NamedActivation& activation) {
  return {{"Activation", {{"activation", std::string(activation.name)}}},
          "activation",
          activation.name,
          activation.value};
}

void require_non_negative(const Layer& layer, std::string_view option, double value) {
  if (!(value >= 0)) LayerImpl::of(layer).refuse("{} cannot be negative, got {}", option, value);
}

Tensor general_relu(const Tensor& x, const ReLUOptions& options) {
  const auto& [max_value, slope, threshold, name] = options;
  if (slope == 0 && threshold == 0 && !max_value) return relu(x);
  const Tensor above = max_value ? where(x > *max_value, *max_value, x) : x;
  return where(x <= threshold, slope == 0 ? Tensor(0.0) : (x - threshold) * slope, above);
}

/// A mask with all the axes of `x` takes places out of the softmax. One of steps only passes.
Tensor masked_softmax(const Tensor& x, int axis) {
  const Tensor mask = mask_of(x);
  if (!mask.defined() || mask.rank() < x.rank()) return softmax(x, axis);
  return where(mask, softmax(where(mask, x, -1e9), axis), 0.0);
}

}  // namespace

Activation::Activation(const std::string& activation, const LayerOptions& options)
    : Layer(make_layer(named_function(find_activation(activation)), options.name)) {}

ReLU::ReLU(const ReLUOptions& options)
    : Layer(make_layer({{"ReLU",
                         {{"max_value", or_none<double>(options.max_value)},
                          {"negative_slope", options.negative_slope},
                          {"threshold", options.threshold}}},
                        "re_lu",
                        "relu",
                        [options](const Tensor& x) { return general_relu(x, options); }},
                       options.name)) {
  require_non_negative(*this, "max_value", options.max_value.value_or(0));
  require_non_negative(*this, "negative_slope", options.negative_slope);
  require_non_negative(*this, "threshold", options.threshold);
}

LeakyReLU::LeakyReLU(double negative_slope, const LayerOptions& options)
    : Layer(make_layer({{"LeakyReLU", {{"negative_slope", negative_slope}}},
                        "leaky_re_lu",
                        "leaky_relu",
                        [=](const Tensor& x) { return leaky_relu(x, negative_slope); }},
                       options.name)) {
  require_non_negative(*this, "negative_slope", negative_slope);
}

ELU::ELU(double alpha, const LayerOptions& options)
    : Layer(make_layer({{"ELU", {{"alpha", alpha}}},
                        "elu",
                        "elu",
                        [=](const Tensor& x) { return elu(x, alpha); }},
                       options.name)) {
  if (!std::isfinite(alpha)) LayerImpl::of(*this).refuse("alpha must be finite, got {}", alpha);
}

Softmax::Softmax(int axis, const LayerOptions& options)
    : Layer(make_layer({{"Softmax", {{"axis", std::int64_t{axis}}}},
                        "softmax",
                        "softmax",
                        [=](const Tensor& x) { return masked_softmax(x, axis); }},
                       options.name)) {}

}  // namespace surefit
