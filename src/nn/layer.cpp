#include "nn/layer.h"

#include <algorithm>
#include <tuple>
#include <unordered_set>

#include "core/tensor_impl.h"
#include "ir/eager_scope.h"
#include "ir/site.h"
#include "ir/variable_impl.h"
#include "nn/inspect.h"
#include "nn/names.h"
#include "nn/precision.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

/// A variable's first value counts as one assignment.
bool has_first_value(const Variable& variable) { return VariableImpl::of(variable).version == 1; }

}  // namespace

Tensor CallContext::call(const Layer& layer, const Tensor& x) {
  return LayerImpl::of(layer)({x}, *this).at(0);
}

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
  build_once(shapes);
  const SiteScope site =
      is_model() ? SiteScope(current_site()) : SiteScope(Site::Part::Layer, name_, class_name_);
  Tensors outputs = forward(inputs, context);
  const Tensor mask = keeps_mask() ? mask_of(inputs.at(0)) : Tensor();
  for (Tensor& output : outputs) {
    if (activity_.defined()) {
      const std::int64_t rows = output.rank() > 0 ? output.dim(0) : 1;
      context.add_loss(activity_(cast(output, DType::Float32)) / std::max<std::int64_t>(rows, 1));
    }
    output = passed_on(output, inputs);
    // A layer over the last axis, such as Dense, may resize an axis that the mask has too.
    if (mask.defined() && !mask_of(output).defined() && mask.rank() <= output.rank() &&
        std::equal(mask.shape().begin(), mask.shape().end(), output.shape().begin())) {
      output = with_mask(output, mask);
    }
  }
  return outputs;
}

void LayerImpl::build_once(const std::vector<Shape>& inputs) {
  if (built_) return;
  const EagerScope eager;
  const auto before = std::tuple(generators_, sublayers_, attributes_);
  try {
    build_weights(inputs);
  } catch (...) {
    weights_.clear();
    std::tie(generators_, sublayers_, attributes_) = before;
    throw;
  }
  for (Weight& weight : weights_)
    weight.settled_version = VariableImpl::of(weight.variable).version;
  built_ = true;
}

void LayerImpl::build_for(const Specs& inputs) {
  std::vector<Shape> shapes;
  for (const Spec& input : inputs) shapes.push_back(input.shape);
  build_once(shapes);
}

void LayerImpl::set_trainable(bool trainable) {
  for (LayerImpl* layer : all_layers()) {
    layer->trainable_ = trainable;
    for (const Weight& weight : layer->weights_) {
      weight.variable.set_trainable(weight.learned && trainable);
    }
  }
}

std::vector<LayerImpl*> LayerImpl::all_layers() {
  std::vector<LayerImpl*> found;
  std::unordered_set<LayerImpl*> seen;
  std::vector<LayerImpl*> waiting{this};
  while (!waiting.empty()) {
    LayerImpl* layer = waiting.back();
    waiting.pop_back();
    if (!seen.insert(layer).second) continue;
    found.push_back(layer);
    const std::vector<Layer> inner = layer->sublayers();
    for (auto next = inner.rbegin(); next != inner.rend(); ++next) waiting.push_back(&of(*next));
  }
  return found;
}

Variables LayerImpl::weights() {
  Variables variables;
  for (const LayerImpl* layer : all_layers()) {
    for (const Weight& weight : layer->weights_) variables.push_back(weight.variable);
  }
  return variables;
}

Variables LayerImpl::own_weights() const {
  Variables variables;
  for (const Weight& weight : weights_) variables.push_back(weight.variable);
  return variables;
}

Variables LayerImpl::own_random_weights() const {
  Variables variables;
  for (const Weight& weight : weights_) {
    if (weight.learned && weight.random && has_first_value(weight.variable))
      variables.push_back(weight.variable);
  }
  return variables;
}

std::vector<bool> LayerImpl::assigned_weights() {
  std::vector<bool> assigned;
  for (const LayerImpl* layer : all_layers()) {
    for (const Weight& weight : layer->weights_)
      assigned.push_back(VariableImpl::of(weight.variable).version != weight.settled_version);
  }
  return assigned;
}

void LayerImpl::settle_weights() {
  for (LayerImpl* layer : all_layers()) {
    for (Weight& weight : layer->weights_)
      weight.settled_version = VariableImpl::of(weight.variable).version;
  }
}

std::vector<random::Generator> LayerImpl::generators() {
  std::vector<random::Generator> found;
  for (const LayerImpl* layer : all_layers()) {
    found.insert(found.end(), layer->generators_.begin(), layer->generators_.end());
  }
  return found;
}

Tensors LayerImpl::weight_penalties() {
  Tensors penalties;
  for (const LayerImpl* layer : all_layers()) {
    for (const Weight& weight : layer->weights_) {
      if (weight.regularizer.defined() && weight.variable.trainable()) {
        penalties.push_back(weight.regularizer(weight.variable));
      }
    }
  }
  return penalties;
}

Description LayerImpl::describe() const {
  Description description{class_name_, config()};
  description.config["name"] = name_;
  description.config["trainable"] = trainable_;
  if (compute_dtype_ != DType::Float32) description.config["dtype"] = policy_of(compute_dtype_);
  if (activity_.defined()) description.config["activity_regularizer"] = nested_or_none(activity_);
  return description;
}

LayerImpl::Weight& LayerImpl::create_weight(std::string_view name, const Shape& shape,
                                            const Shape& drawn_as, const Initializer& initializer,
                                            bool learned) {
  if (std::ranges::count(shape, kAnySize) > 0) {
    refuse("the shape of its {} depends on an axis of unknown size; give that size in the Input",
           name);
  }
  Tensor initial;
  try {
    initial = drawn_as.empty() ? initializer(shape) : reshape(initializer(drawn_as), shape);
  } catch (const InputError& error) {
    refuse("cannot create its {}: {}", name, error.what());
  }
  const Variable variable(initial, fmt::format("{}/{}", name_, name), learned && trainable_);
  weights_.push_back({variable, learned, surefit::describe(initializer).config.contains("seed")});
  return weights_.back();
}

Variable LayerImpl::add_weight(std::string_view name, const Shape& shape,
                               const Initializer& initializer, bool learned) {
  return create_weight(name, shape, {}, initializer, learned).variable;
}

Variable LayerImpl::add_weight(std::string_view name, const Shape& shape,
                               const Initializer& initializer, const Regularizer& regularizer,
                               const Shape& drawn_as) {
  Weight& weight = create_weight(name, shape, drawn_as, initializer, true);
  weight.regularizer = regularizer;
  return weight.variable;
}

random::Generator LayerImpl::add_generator(std::optional<std::uint64_t> seed) {
  const EagerScope eager;
  return generators_.emplace_back(seed ? random::Generator(*seed) : random::Generator());
}

void LayerImpl::add_sublayer(std::string attribute, const Layer& layer) {
  if (compute_dtype_ != DType::Float32) of(layer).set_compute_dtype(compute_dtype_);
  sublayers_.push_back(layer);
  attributes_.push_back(std::move(attribute));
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

Layer::Layer(std::shared_ptr<LayerImpl> impl) : impl_(std::move(impl)) {}

Tensor Layer::operator()(const Tensor& input, const CallOptions& options) const {
  return (*this)(Tensors{input}, options);
}

Tensor Layer::operator()(const Tensors& inputs, const CallOptions& options) const {
  const Tensors outputs = call(inputs, options);
  if (outputs.size() != 1)
    impl_->refuse("gives {} outputs; use call() to get them", outputs.size());
  return outputs[0];
}

Tensors Layer::call(const Tensors& inputs, const CallOptions& options) const {
  if (inputs.empty()) impl_->refuse("expected an input, got none");
  Tensors all = inputs;
  all[0] = masked_input(*impl_, all[0], options.mask, options.lengths);
  all.insert(all.end(), options.initial_state.begin(), options.initial_state.end());
  CallContext context{.training = options.training};
  Tensors outputs = (*impl_)(all, context);
  if (options.losses != nullptr) {
    for (const Tensor& penalty : impl_->weight_penalties()) context.add_loss(penalty);
    options.losses->insert(options.losses->end(), context.losses.begin(), context.losses.end());
  }
  return outputs;
}

Tensor masked_input(const LayerImpl& layer, const Tensor& x, const Tensor& mask,
                    const Tensor& lengths) {
  if (mask.defined() && lengths.defined()) layer.refuse("give a mask or lengths, not both");
  try {
    if (lengths.defined()) return with_mask(x, length_mask(lengths, x.dim(1)));
    return mask.defined() ? with_mask(x, mask) : x;
  } catch (const InputError& error) {
    layer.refuse("{}", error.what());
  }
}

void Layer::build(const Shape& input_shape) const { output_shape(*this, input_shape); }
bool Layer::built() const { return impl_->built(); }
const std::string& Layer::name() const { return impl_->name(); }
bool Layer::trainable() const { return impl_->trainable(); }
Variables Layer::weights() const { return impl_->weights(); }

void Layer::set_trainable(bool trainable) const {
  const auto locked = impl_->lock();
  impl_->set_trainable(trainable);
}

Variables Layer::trainable_weights() const {
  Variables variables = weights();
  std::erase_if(variables, [](const Variable& variable) { return !variable.trainable(); });
  return variables;
}

Tensors Layer::get_weights() const {
  const auto locked = impl_->lock();
  const EagerScope eager;
  Tensors values;
  for (const Variable& variable : weights()) values.push_back(variable.value().to(Device::cpu()));
  return values;
}

void Layer::set_weights(const Tensors& values) const {
  const auto locked = impl_->lock();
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
  shape[0] = kAnySize;
  Shape output = infer_outputs(LayerImpl::of(layer), {{shape}}).at(0).shape;
  if (!output.empty()) output[0] = input_shape[0];
  return output;
}

std::string output_activation(const Layer& layer) {
  return LayerImpl::of(layer).activation_after("linear");
}

}  // namespace surefit
