#include "nn/layer_call.h"

#include <algorithm>
#include <atomic>

#include "nn/layers/attention.h"
#include "nn/layers/input.h"

namespace surefit {
namespace {

Symbols joined(std::initializer_list<Symbols> lists) {
  Symbols all;
  for (const Symbols& list : lists) {
    std::ranges::copy_if(list, std::back_inserter(all), &Symbol::defined);
  }
  return all;
}

/// The rank of the mask that `call` states for its input `index`, or 0.
int stated_mask_rank(const LayerCall& call, std::size_t index) {
  const Shape& input = call.inputs[index].shape();
  if (index == 0 && call.lengths.defined()) {
    if (!call.masks.empty()) call.impl().refuse("give a mask or lengths, not both");
    const Shape& lengths = call.lengths.shape();
    if (input.size() < 2 || (lengths != Shape{kAnySize} && lengths != Shape{kAnySize, 1})) {
      call.impl().refuse("expected lengths [None] or [None, 1] for a sequence, got {} for {}",
                         with_none(lengths), with_none(input));
    }
    return 2;
  }
  if (call.masks.empty() || !call.masks[index].defined()) return 0;
  const Shape& mask = call.masks[index].shape();
  const auto fits = [](auto a, auto b) { return a == b || a == kAnySize || b == kAnySize; };
  if (mask.empty() || mask.size() > input.size() ||
      !std::equal(mask.begin(), mask.end(), input.begin(), fits)) {
    call.impl().refuse("a mask must have the leading axes of its input, which is {}; got {}",
                       with_none(input), with_none(mask));
  }
  return static_cast<int>(mask.size());
}

Specs input_specs(const LayerCall& call) {
  Specs specs;
  for (const Symbol& symbol : joined({call.inputs, call.states})) {
    specs.push_back(LayerCall::spec_of(symbol));
  }
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    if (const int rank = stated_mask_rank(call, i)) specs[i].mask_rank = rank;
  }
  return specs;
}

}  // namespace

const LayerCall& LayerCall::of(const Symbol& symbol) {
  if (!symbol.defined()) fail("the symbol is not defined; get one from an Input or from a layer");
  return *symbol.call_;
}

Symbol LayerCall::symbol(std::shared_ptr<const LayerCall> call, std::size_t output) {
  Symbol symbol;
  symbol.call_ = std::move(call);
  symbol.output_ = output;
  return symbol;
}

Symbols LayerCall::operands() const { return joined({inputs, states, masks, {lengths}}); }

Symbols LayerCall::keras_operands() const {
  if (!is_attention(impl())) return joined({inputs, states, keras_masks, {lengths}});
  Symbols symbols;
  for (const KerasArgument& argument : attention_arguments(*this)) {
    symbols.push_back(argument.symbol);
  }
  return joined({symbols, states, {lengths}});
}

Symbols LayerCall::record(LayerCall call) {
  static std::atomic<std::uint64_t> calls = 0;
  LayerImpl& layer = call.impl();
  if (dynamic_cast<const InputLayer*>(&layer) != nullptr) {
    layer.refuse("an Input is a symbol itself, and cannot be called on others");
  }
  if (call.inputs.empty()) layer.refuse("expected an input, got none");
  if (joined({call.inputs, call.states}).size() != call.inputs.size() + call.states.size()) {
    layer.refuse("an input is an undefined symbol");
  }
  call.outputs = infer_outputs(layer, input_specs(call));
  spell_out_masks(call);
  for (const Symbol& operand : joined({call.keras_operands(), call.keras_output_masks})) {
    call.depth = std::max(call.depth, of(operand).depth + 1);
  }
  if (call.depth > kMaxGraphDepth) {
    layer.refuse("a model can chain {} calls of layers at most", kMaxGraphDepth);
  }
  call.serial = ++calls;

  const auto shared = std::make_shared<LayerCall>(std::move(call));
  shared->self = shared;
  Symbols outputs;
  for (std::size_t i = 0; i < shared->outputs.size(); ++i) outputs.push_back(symbol(shared, i));
  return outputs;
}

const Shape& Symbol::shape() const { return LayerCall::spec_of(*this).shape; }

Symbol Layer::operator()(const Symbol& input, const SymbolOptions& options) const {
  return (*this)(Symbols{input}, options);
}

Symbol Layer::operator()(const Symbols& inputs, const SymbolOptions& options) const {
  const Symbols outputs = call(inputs, options);
  if (outputs.size() != 1)
    impl_->refuse("gives {} outputs; use call() to get them", outputs.size());
  return outputs[0];
}

Symbols Layer::call(const Symbols& inputs, const SymbolOptions& options) const {
  LayerCall call{.layer = *this,
                 .inputs = inputs,
                 .states = options.initial_state,
                 .lengths = options.lengths};
  if (options.mask.defined() && !inputs.empty()) {
    call.masks.resize(inputs.size());
    call.masks[0] = options.mask;
  }
  return LayerCall::record(std::move(call));
}

Symbol input_symbol(const Layer& input) {
  auto& layer = static_cast<InputLayer&>(LayerImpl::of(input));
  std::shared_ptr<const LayerCall> call = layer.symbol_call.lock();
  if (!call) {
    call = std::make_shared<const LayerCall>(
        LayerCall{.layer = input, .outputs = {layer.spec()}, .keras_output_masks = {Symbol()}});
    layer.symbol_call = call;
  }
  return LayerCall::symbol(call, 0);
}

Input::operator Symbol() const { return input_symbol(*this); }

}  // namespace surefit
