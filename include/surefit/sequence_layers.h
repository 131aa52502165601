#pragma once

// Layers for sequences, which are [batch, steps, features]. Sequences of different lengths are
// padded to one, and a mask (masks.h) tells the layers which steps are real.

#include <cstdint>
#include <optional>
#include <string>

#include "surefit/layers.h"

namespace surefit {

struct EmbeddingOptions {
  bool mask_zero = false;  ///< Whether id 0 is padding, and so is masked.
  Initializer embeddings_initializer = "uniform";
  Regularizer embeddings_regularizer{};
  Regularizer activity_regularizer{};
  std::string name{};
};
/// Ids [batch, ...] to their vectors [batch, ..., output_dim]. Floats are truncated, and an id
/// outside [0, input_dim) is an error. The weight is embeddings [input_dim, output_dim].
struct Embedding : Layer {
  Embedding(std::int64_t input_dim, std::int64_t output_dim, const EmbeddingOptions& options = {});
};

/// Masks, and zeroes, the steps whose features all equal `mask_value`.
struct Masking : Layer {
  explicit Masking(double mask_value = 0, const LayerOptions& options = {});
};

struct SpatialDropoutOptions {
  std::optional<std::uint64_t> seed{};
  std::string name{};
};
/// Dropout that takes a feature out of all the steps of a sample, or out of none.
struct SpatialDropout1D : Layer {
  explicit SpatialDropout1D(double rate, const SpatialDropoutOptions& options = {});
};

struct RecurrentOptions {
  bool return_sequences = false;  ///< Output [batch, steps, units], not just the last step's.
  bool return_state = false;      ///< The final states, each [batch, units], are further outputs.
  bool go_backwards = false;      ///< Reads the steps last to first. The output is in that order.
  /// Whether a masked step outputs zeros. Otherwise it repeats the output before it.
  bool zero_output_for_mask = false;
  /// Rates for the inputs and for the state. A sample keeps one pattern for all steps and gates.
  double dropout = 0;
  double recurrent_dropout = 0;
  /// Each is linear, tanh, sigmoid, hard_sigmoid, relu, elu, selu or softsign.
  std::string activation = "tanh";
  std::string recurrent_activation = "sigmoid";  ///< Of the gates. SimpleRNN has none.
  bool use_bias = true;
  bool unit_forget_bias = true;  ///< LSTM only: the forget gate's bias starts at 1.
  Initializer kernel_initializer = "glorot_uniform";
  Initializer recurrent_initializer = "orthogonal";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer recurrent_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  std::optional<std::uint64_t> seed{};
  std::string name{};
};

// Recurrent layers start from zeros unless a call gives `initial_state`, and a masked step keeps
// the state. The weights are kernel [features, gates * units], recurrent_kernel
// [units, gates * units] and bias [gates * units].

/// One gate, and one state.
struct SimpleRNN : Layer {
  explicit SimpleRNN(std::int64_t units, const RecurrentOptions& options = {});
};
/// Gates i, f, c and o, and the states h and c.
struct LSTM : Layer {
  explicit LSTM(std::int64_t units, const RecurrentOptions& options = {});
};
/// Gates z, r and h, and one state. The reset comes after the recurrent product, which has a bias
/// of its own: bias is [2, 3 * units].
struct GRU : Layer {
  explicit GRU(std::int64_t units, const RecurrentOptions& options = {});
};

struct BidirectionalOptions {
  /// Or "sum", "mul" or "ave". With `std::nullopt` each direction is an output of its own.
  std::optional<std::string> merge_mode = "concat";
  /// A recurrent layer that goes the other way. By default, a copy of the first that does.
  std::optional<Layer> backward_layer{};
  std::string name{};
};
/// Runs a new copy of a recurrent layer in each direction. Sequences come out in the input's order,
/// with zeros at masked steps. Weights and states are the forward layer's, then the backward's.
struct Bidirectional : Layer {
  explicit Bidirectional(const Layer& layer, const BidirectionalOptions& options = {});
};

}  // namespace surefit
