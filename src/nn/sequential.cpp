#include "nn/sequential.h"

#include <algorithm>

#include "nn/layers/input.h"

namespace surefit {
namespace {

const InputLayer* as_input(const Layer& layer) {
  return dynamic_cast<const InputLayer*>(&LayerImpl::of(layer));
}

Spec for_any_batch(const Tensor& x) {
  const Tensor mask = mask_of(x);
  Spec spec{x.shape(), x.dtype(), mask.defined() ? mask.rank() : 0};
  if (x.rank() > 0) spec.shape[0] = kAnySize;
  return spec;
}

}  // namespace

void SequentialModel::add(const Layer& layer) {
  if (const InputLayer* input = as_input(layer)) {
    if (input_ || !layers_.empty()) refuse("an Input can only be the first layer");
    input_ = layer;
    specs_ = {input->spec()};
    return;
  }
  check_newcomer(layer);
  if (built()) {
    try {
      specs_.push_back(after(layer, specs_.back()));
    } catch (const InputError&) {
      // Its weights may depend on a number of features that only the data will tell.
      const Shape& input = specs_.back().shape;
      if (layer.built() || input.size() < 2 || input.back() != kAnySize) throw;
      specs_.clear();
    }
  }
  layers_.push_back(layer);
  call_count_ += LayerImpl::of(layer).call_count();
}

Spec SequentialModel::after(const Layer& layer, const Spec& input) const {
  const Specs outputs = infer_outputs(LayerImpl::of(layer), {input});
  require_one_output(layer, outputs.size());
  return outputs[0];
}

void SequentialModel::build_for(const Specs& inputs) {
  require_one_input(inputs.size());
  if (built() || layers_.empty()) return;
  Specs specs{input_ ? after(*input_, inputs[0]) : inputs[0]};
  for (const Layer& layer : layers_) specs.push_back(after(layer, specs.back()));
  specs_ = specs;
}

Tensors SequentialModel::forward(const Tensors& inputs, CallContext& context) {
  if (layers_.empty()) refuse("has no layers");
  require_one_input(inputs.size());
  Tensors values = input_ ? LayerImpl::of(*input_)(inputs, context) : inputs;
  Specs specs{for_any_batch(values[0])};
  for (const Layer& layer : layers_) {
    values = LayerImpl::of(layer)(values, context);
    require_one_output(layer, values.size());
    specs.push_back(for_any_batch(values[0]));
  }
  if (!built() && !specs[0].shape.empty()) specs_ = specs;
  return values;
}

std::optional<Spec> SequentialModel::built_for() const {
  return built() ? std::optional(specs_[0]) : std::nullopt;
}

std::optional<Shape> SequentialModel::sample_shape() const {
  if (input_) return as_input(*input_)->sample();
  if (!built()) return std::nullopt;
  return Shape(specs_[0].shape.begin() + 1, specs_[0].shape.end());
}

std::vector<ModelImpl::Listed> SequentialModel::listing() const {
  std::vector<Listed> rows;
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    rows.push_back({layers_[i], layers_[i].name(), built() ? Specs{specs_[i + 1]} : Specs()});
  }
  return rows;
}

std::vector<std::string> SequentialModel::output_names() const {
  return {layers_.empty() ? name() : layers_.back().name()};
}

std::string SequentialModel::activation_after(const std::string& before) const {
  std::string activation = before;
  for (const Layer& layer : layers_) activation = LayerImpl::of(layer).activation_after(activation);
  return activation;
}

void SequentialModel::check_newcomer(const Layer& layer) const {
  LayerImpl& newcomer = LayerImpl::of(layer);
  if (std::ranges::count(newcomer.all_layers(), this) > 0) refuse("cannot contain itself");
  check_call_count(call_count_ + newcomer.call_count());
  for (const Layer& other : layers_) {
    if (other.name() == layer.name() && &LayerImpl::of(other) != &newcomer) {
      refuse("two layers are named \"{}\"; give each its own name", layer.name());
    }
  }
}

void SequentialModel::require_one_input(std::size_t count) const {
  if (count != 1) refuse("expected one input, got {}; use a Functional model", count);
}

void SequentialModel::require_one_output(const Layer& layer, std::size_t count) const {
  if (count != 1) refuse("\"{}\" gives {} outputs; use a Functional model", layer.name(), count);
}

Sequential::Sequential(const std::vector<Layer>& layers, const LayerOptions& options)
    : Model(std::make_shared<SequentialModel>(options.name)) {
  for (const Layer& layer : layers) add(layer);
}

void Sequential::add(const Layer& layer) {
  const auto locked = ModelImpl::of(*this).lock();
  static_cast<SequentialModel&>(ModelImpl::of(*this)).add(layer);
}

}  // namespace surefit
