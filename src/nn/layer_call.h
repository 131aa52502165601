#pragma once

// The graph behind symbols. Each call points to those that it reads, so a model's outputs keep
// all of it alive.

#include <cstdint>
#include <vector>

#include "nn/layer.h"

namespace surefit {

/// The longest chain of calls. Walking a graph, and freeing it, recurse this deep.
constexpr int kMaxGraphDepth = 2000;

/// One call of a layer on symbols: Keras's Node. An Input is a call without inputs.
struct LayerCall {
  static const LayerCall& of(const Symbol& symbol);
  static std::size_t output_of(const Symbol& symbol) { return symbol.output_; }
  static const Spec& spec_of(const Symbol& symbol) { return of(symbol).outputs[symbol.output_]; }
  /// The symbol for one output of `call`.
  static Symbol symbol(std::shared_ptr<const LayerCall> call, std::size_t output);

  /// Checks a call of which only the arguments are filled in, and returns its outputs.
  static Symbols record(LayerCall call);

  LayerImpl& impl() const { return LayerImpl::of(layer); }
  /// The symbols that running the call needs.
  Symbols operands() const;
  /// The symbols that the call has in Keras, in Keras's order.
  Symbols keras_operands() const;

  Layer layer;
  Symbols inputs{};
  Symbols states{};
  /// The masks given at the call: none, or one for each input, which need not be defined.
  Symbols masks{};
  Symbol lengths{};
  /// Keras records no mask for a call that has initial states, unless one was given. The layer
  /// heeds its input's mask all the same, but spelling it out would change the order of a file's
  /// layers.
  bool omits_mask = false;
  /// The mode that the call states. Without one it has that of the model.
  std::optional<bool> training{};
  /// How a call of MultiHeadAttention is spelt in Keras, which decides the order of the layers: how
  /// many of query, value and key go by position, and whether the key is left to be the value.
  std::size_t positional = 3;
  bool omits_key = false;

  // Filled in by `record`.
  Specs outputs{};
  /// Like `masks`, but with those that ride on the inputs spelt out as Keras spells them.
  Symbols keras_masks{};
  Symbols keras_output_masks{};  ///< One for each output, which need not be defined.
  std::uint64_t serial = 0;      ///< Later calls have greater ones.
  int depth = 0;
  std::weak_ptr<const LayerCall> self{};
};

/// Fills in `keras_masks` and `keras_output_masks`.
void spell_out_masks(LayerCall& call);

struct KerasArgument {
  std::string keyword;  ///< Empty if it goes by position.
  Symbol symbol;
};
/// The symbols of a call of MultiHeadAttention, masks included, in Keras's order.
std::vector<KerasArgument> attention_arguments(const LayerCall& call);

/// Whether Keras's layer of this class has a `mask` argument.
bool keras_takes_mask(const LayerImpl& layer);

}  // namespace surefit
