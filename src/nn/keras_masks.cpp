// While Keras puts a functional model together, it computes masks with operations that become a
// part of the graph. They change how deep a layer lies, and with that its place in a weights file.
// So the same operations are recorded here. They are ordered and saved, but never run: in a pass,
// masks ride on the tensors.

#include <algorithm>
#include <array>

#include "nn/custom_layer.h"
#include "nn/layer_call.h"
#include "nn/layers/merge.h"
#include "nn/layers/operation.h"

namespace surefit {
namespace {

constexpr auto kMaskTakers = std::to_array<std::string_view>(
    {"BatchNormalization", "Bidirectional", "Functional", "GlobalAveragePooling1D", "GRU", "LSTM",
     "MultiHeadAttention", "Sequential", "SimpleRNN", "Softmax"});

Symbol any_feature(const Symbol& x) {
  return apply_operation("Any", {x}, {.axes = std::vector{-1}});
}

Symbol concatenated_mask(const LayerCall& call, const Symbols& masks) {
  std::vector<Operand> parts;
  for (std::size_t i = 0; i < masks.size(); ++i) {
    const Symbol& input = call.inputs[i];
    if (!masks[i].defined()) {
      parts.emplace_back(apply_operation("OnesLike", {input}, {.dtype = DType::Bool}));
    } else if (masks[i].shape().size() < input.shape().size()) {
      const Symbol column = apply_operation("ExpandDims", {masks[i]}, {.axes = std::vector{-1}});
      const Symbol zeros = apply_operation("ZerosLike", {input}, {.dtype = DType::Bool});
      parts.emplace_back(apply_operation("LogicalOr", {column, zeros}));
    } else {
      parts.emplace_back(masks[i]);
    }
  }
  const auto axis = std::get<std::int64_t>(call.impl().describe().config.at("axis"));
  return any_feature(
      apply_operation("Concatenate", parts, {.axes = std::vector{static_cast<int>(axis)}}));
}

/// The mask of those outputs that have one, given the inputs'. Not defined if Keras finds it only
/// when the model runs.
Symbol output_mask(const LayerCall& call, const Symbols& masks) {
  const LayerImpl& layer = call.impl();
  if (dynamic_cast<const CustomLayerImpl*>(&layer) != nullptr) return {};
  const std::string& kind = layer.class_name();
  if (kind == "Functional" || kind == "Sequential") return {};
  if (kind == "Embedding") return apply_operation("NotEqual", {call.inputs[0], 0.0});
  if (kind == "Masking") {
    const auto value = std::get<double>(layer.describe().config.at("mask_value"));
    return any_feature(apply_operation("NotEqual", {call.inputs[0], value}));
  }
  if (kind == "Concatenate") {
    return std::ranges::any_of(masks, &Symbol::defined) ? concatenated_mask(call, masks) : Symbol();
  }
  if (!takes_list(layer)) return masks[0];
  if (!std::ranges::all_of(masks, &Symbol::defined)) return {};
  Symbol mask = masks[0];
  for (std::size_t i = 1; i < masks.size(); ++i) {
    mask = apply_operation("LogicalOr", {mask, masks[i]});
  }
  return mask;
}

}  // namespace

bool keras_takes_mask(const LayerImpl& layer) {
  return std::ranges::count(kMaskTakers, layer.class_name()) > 0;
}

std::vector<KerasArgument> attention_arguments(const LayerCall& call) {
  constexpr std::array<const char*, 3> kRoles{"query", "value", "key"};
  const std::size_t roles = call.inputs.size() < 3 || call.omits_key ? 2 : 3;
  std::vector<KerasArgument> arguments;
  for (std::size_t role = 0; role < roles; ++role) {
    const std::size_t input = std::min(role, call.inputs.size() - 1);
    arguments.push_back({role < call.positional ? "" : kRoles[role], call.inputs[input]});
    if (input < call.keras_masks.size() && call.keras_masks[input].defined()) {
      arguments.push_back({fmt::format("{}_mask", kRoles[role]), call.keras_masks[input]});
    }
  }
  if (call.inputs.size() > 3) arguments.push_back({"attention_mask", call.inputs[3]});
  std::ranges::stable_sort(arguments, {}, &KerasArgument::keyword);
  return arguments;
}

void spell_out_masks(LayerCall& call) {
  Symbols masks = call.masks;
  masks.resize(call.inputs.size());
  for (std::size_t i = 0; i < masks.size(); ++i) {
    if (masks[i].defined() || (i == 0 && call.lengths.defined())) continue;
    const Symbol& input = call.inputs[i];
    masks[i] = LayerCall::of(input).keras_output_masks[LayerCall::output_of(input)];
  }
  const bool passed = keras_takes_mask(call.impl()) && !call.omits_mask &&
                      std::ranges::any_of(masks, &Symbol::defined);
  call.keras_masks = passed ? masks : call.masks;

  Symbol mask;
  for (const Spec& output : call.outputs) {
    if (output.mask_rank > 0 && !mask.defined()) mask = output_mask(call, masks);
    call.keras_output_masks.push_back(output.mask_rank > 0 ? mask : Symbol());
  }
}

}  // namespace surefit
