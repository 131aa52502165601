#pragma once

// A recurrent layer's loop over time, as one operation, with Keras's cells and gate orders.

#include <cstdint>
#include <optional>
#include <string_view>

#include "surefit/tensor.h"

namespace surefit {

/// With 1, 4 (i, f, c, o) and 3 (z, r, h) gates. The GRU applies its reset after the product.
enum class Cell : std::uint8_t { Simple, Lstm, Gru };

/// The activations that recurrent kernels have.
enum class CellActivation : std::uint8_t {
  Linear,
  Tanh,
  Sigmoid,
  HardSigmoid,
  Relu,
  Elu,
  Selu,
  Softsign
};

/// By Keras's name. Empty for any other activation.
std::optional<CellActivation> cell_activation(std::string_view name);

struct Recurrence {
  Cell cell = Cell::Lstm;
  CellActivation activation = CellActivation::Tanh;
  CellActivation gate_activation = CellActivation::Sigmoid;  ///< Keras's recurrent_activation.

  /// [batch, steps, gates * units]: the inputs times the kernel, plus the GRU's input bias.
  Tensor projected{};
  Tensor kernel{};  ///< [units, gates * units]: the recurrent kernel.

  // The rest may be left undefined.
  Tensor bias{};     ///< [gates * units]: added to h times the kernel.
  Tensors states{};  ///< [batch, units] each: h, and for the LSTM c. By default zeros.
  Tensor mask{};     ///< bool [batch, steps]. A step that is false keeps the state.
  /// [batch, units]: recurrent dropout. It multiplies h where that meets `kernel`, at every step.
  /// Or [batch, gates, units], with a pattern for each gate.
  Tensor dropout{};
  /// Whether a masked step outputs zeros, or the last output before it (zeros if there is none).
  bool zeros_where_masked = false;
};

struct RecurrenceResult {
  Tensor sequence;  ///< [batch, steps, units].
  Tensor last;      ///< [batch, units]: the last step of `sequence`.
  Tensors states;   ///< After the last step.
};

/// Runs from the first step to the last; to go backwards, reverse the inputs with `slice`.
RecurrenceResult run_recurrence(const Recurrence& recurrence);

}  // namespace surefit
