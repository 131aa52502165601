#include "nn/layers/applications.h"

#include "nn/layers/arguments.h"
#include "ops/promotion.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

class LayerScale : public UnaryLayer {
 public:
  LayerScale(double initial, std::int64_t size, const std::string& name)
      : UnaryLayer("LayerScale", "layer_scale", name),
        initial_(initial),
        size_(checked_size(*this, "projection_dim", size)) {}

 private:
  void build(const Shape& /*input*/) override {
    gamma_ = add_weight("gamma", {size_}, initializers::Constant(initial_));
  }

  Tensor call(const Tensor& x, CallContext& /*context*/) override {
    return naming_errors([&] { return as_float32(x) * gamma_; });
  }

  Config config() const override { return {{"init_values", initial_}, {"projection_dim", size_}}; }

  double initial_;
  std::int64_t size_;
  Variable gamma_;
};

class StochasticDepth : public UnaryLayer {
 public:
  StochasticDepth(double rate, const std::string& name)
      : UnaryLayer("StochasticDepth", "stochastic_depth", name),
        rate_(rate),
        generator_(add_generator({})) {
    require_rate(*this, "drop_path_rate", rate);
  }

 private:
  Tensor call(const Tensor& x, CallContext& context) override {
    if (!context.training || x.rank() == 0) return with_mask(as_float32(x), {});
    Shape samples(x.rank(), 1);
    samples[0] = x.dim(0);
    return as_float32(x) * dropout_factors(generator_, samples, rate_);
  }

  Config config() const override { return {{"drop_path_rate", rate_}}; }

  double rate_;
  random::Generator generator_;
};

class ScaledResidual : public LayerImpl {
 public:
  ScaledResidual(double scale, const std::string& name)
      : LayerImpl("CustomScaleLayer", "custom_scale_layer", name), scale_(scale) {}

 private:
  Tensors forward(const Tensors& inputs, CallContext& /*context*/) override {
    if (inputs.size() != 2) refuse("expected two inputs, got {}", inputs.size());
    return {naming_errors([&] { return as_float32(inputs[0]) + as_float32(inputs[1]) * scale_; })};
  }

  Config config() const override { return {{"scale", scale_}}; }

  double scale_;
};

}  // namespace

Layer layer_scale(double initial, std::int64_t size, const std::string& name) {
  return LayerImpl::handle(std::make_shared<LayerScale>(initial, size, name));
}

Layer stochastic_depth(double rate, const std::string& name) {
  return LayerImpl::handle(std::make_shared<StochasticDepth>(rate, name));
}

Layer scaled_residual(double scale, const std::string& name) {
  return LayerImpl::handle(std::make_shared<ScaledResidual>(scale, name));
}

std::string_view keras_module_of(const LayerImpl& layer) {
  const std::string& kind = layer.class_name();
  if (kind == "LayerScale" || kind == "StochasticDepth") return "keras.src.applications.convnext";
  if (kind == "CustomScaleLayer") return "keras.src.applications.inception_resnet_v2";
  return "keras.layers";
}

}  // namespace surefit
