#include "nn/layer.h"

#include <algorithm>

#include "compile/step.h"
#include "core/tensor_impl.h"
#include "nn/inspect.h"
#include "nn/names.h"
#include "ops/eager_scope.h"

namespace surefit {

LayerImpl::LayerImpl(std::string class_name, std::string_view stem, const std::string& name)
    : class_name_(std::move(class_name)), name_(name.empty() ? unique_name(stem) : name) {
  if (name_.find('/') != std::string::npos) refuse("a layer's name cannot hold a slash");
}

Tensors LayerImpl::operator()(const Tensors& inputs, CallContext& context) {
  std::vector<Shape> shapes;
  for (const Tensor& input : inputs) {
    if (!input.defined()) refuse("the input is an undefined tensor");
    shapes.push_back(input.shape());
  }
  if (!built_) {
    const EagerScope eager;
    try {
      build_weights(shapes);
    } catch (...) {
      weights_.clear();
      throw;
    }
    built_ = true;
  }
  return forward(inputs, context);
}

void LayerImpl::set_trainable(bool trainable) {
  for (LayerImpl* layer : all_layers()) {
    layer->trainable_ = trainable;
    for (const auto& [variable, learned] : layer->weights_) {
      variable.set_trainable(learned && trainable);
    }
  }
}

void LayerImpl::collect_layers(std::vector<LayerImpl*>& found) {
  if (std::ranges::find(found, this) != found.end()) return;
  found.push_back(this);
  for (const Layer& layer : sublayers()) of(layer).collect_layers(found);
}

std::vector<LayerImpl*> LayerImpl::all_layers() {
  std::vector<LayerImpl*> found;
  collect_layers(found);
  return found;
}

Variables LayerImpl::weights() {
  Variables variables;
  for (const LayerImpl* layer : all_layers()) {
    for (const Weight& weight : layer->weights_) variables.push_back(weight.variable);
  }
  return variables;
}

Description LayerImpl::describe() const {
  Description description{class_name_, config()};
  description.config["name"] = name_;
  description.config["trainable"] = trainable_;
  return description;
}

Variable LayerImpl::add_weight(std::string_view name, const Shape& shape,
                               const Initializer& initializer, bool learned) {
  Tensor initial;
  try {
    initial = initializer(shape);
  } catch (const InputError& error) {
    refuse("cannot create its {}: {}", name, error.what());
  }
  Variable variable(initial, fmt::format("{}/{}", name_, name), learned && trainable_);
  weights_.push_back({variable, learned});
  return variable;
}

void UnaryLayer::require_one(std::size_t inputs) const {
  if (inputs != 1) refuse("expected one input, got {}", inputs);
}

void UnaryLayer::build_weights(const std::vector<Shape>& inputs) {
  require_one(inputs.size());
  build(inputs[0]);
}

Tensors UnaryLayer::forward(const Tensors& inputs, CallContext& context) {
  require_one(inputs.size());
  return {call(inputs[0], context)};
}

std::string with_batch_axis(const Shape& sample) {
  std::string text = "[None";
  for (const std::int64_t size : sample) {
    text += size == kAnySize ? ", None" : fmt::format(", {}", size);
  }
  return text + "]";
}

Layer::Layer(std::shared_ptr<LayerImpl> impl) : impl_(std::move(impl)) {}

Tensor Layer::operator()(const Tensor& input, const CallOptions& options) const {
  CallContext context{.training = options.training};
  return (*impl_)({input}, context).at(0);
}

void Layer::build(const Shape& input_shape) const { output_shape(*this, input_shape); }
bool Layer::built() const { return impl_->built(); }
const std::string& Layer::name() const { return impl_->name(); }
bool Layer::trainable() const { return impl_->trainable(); }
void Layer::set_trainable(bool trainable) const { impl_->set_trainable(trainable); }
Variables Layer::weights() const { return impl_->weights(); }

Variables Layer::trainable_weights() const {
  Variables variables = weights();
  std::erase_if(variables, [](const Variable& variable) { return !variable.trainable(); });
  return variables;
}

Tensors Layer::get_weights() const {
  const EagerScope eager;
  Tensors values;
  for (const Variable& variable : weights()) values.push_back(variable.value().to(Device::cpu()));
  return values;
}

void Layer::set_weights(const Tensors& values) const {
  const Variables variables = weights();
  if (values.size() != variables.size()) {
    impl_->refuse("has {} weights, got {} values{}", variables.size(), values.size(),
                  built() ? "" : "; build it first");
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    const TensorType expected{variables[i].shape(), variables[i].dtype()};
    if (type_of(values[i]) != expected) {
      impl_->refuse("weight {} ({}) is {}, got {}", i, variables[i].name(), to_string(expected),
                    to_string(type_of(values[i])));
    }
  }
  for (std::size_t i = 0; i < values.size(); ++i) variables[i].assign(values[i]);
}

std::int64_t Layer::count_params() const {
  std::int64_t count = 0;
  for (const Variable& variable : weights()) count += element_count(variable.shape());
  return count;
}

Description describe(const Layer& layer) { return LayerImpl::of(layer).describe(); }

Shape output_shape(const Layer& layer, const Shape& input_shape) {
  if (input_shape.empty()) LayerImpl::of(layer).refuse("the input shape needs a batch axis");
  Shape shape = input_shape;
  if (shape[0] == kAnySize) shape[0] = 1;
  if (std::ranges::find(shape, kAnySize) != shape.end()) {
    LayerImpl::of(layer).refuse("every size but the batch's must be known, got {}",
                                with_batch_axis({shape.begin() + 1, shape.end()}));
  }
  const auto call = [&](const Tensors& inputs) { return Tensors{layer(inputs[0])}; };
  Shape output = infer_types(call, {{shape, DType::Float32}})[0].shape;
  if (!output.empty()) output[0] = input_shape[0];
  return output;
}

std::string output_activation(const Layer& layer) {
  return LayerImpl::of(layer).activation_after("linear");
}

}  // namespace surefit
