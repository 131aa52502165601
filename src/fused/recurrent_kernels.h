#pragma once

// What the back ends' kernels for kRecurrence and kRecurrenceGradient read and write.
// B is the batch, T the steps, H the units, G the gates and P the patterns of dropout: 1 or G.
//
// The first input may hold 16-bit floats. So then do the outputs that are marked "narrow", which go
// on into matmuls. All else is float32.

#include "fused/recurrent.h"
#include "ir/op_def.h"

namespace surefit {

struct RecurrenceSize {
  Cell cell;
  CellActivation activation, gate_activation;
  std::int64_t batch, steps, units;
  bool has_sequence_gradient = false;
  /// Whether the kernel operand is stored the other way round from what the lists below say.
  bool kernel_is_swapped = false;
  std::int64_t patterns = 1;

  std::int64_t gates() const { return cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1; }
  /// How many values each cell saves for the backward pass. See backend/cell_math.h.
  std::int64_t saved() const { return cell == Cell::Simple ? 1 : 5; }

  void list(AttrWriter& write) const;
};

/// Both have a RecurrenceSize as their attributes.
extern const OpDef kRecurrence, kRecurrenceGradient;
/// The same with a swapped kernel, for a device that reads and writes 16-bit floats as they are.
extern const OpDef kHalfRecurrence, kHalfRecurrenceGradient;

inline bool is_forward_recurrence(const OpDef* op) {
  return op == &kRecurrence || op == &kHalfRecurrence;
}
inline bool is_recurrence(const OpDef* op) {
  return is_forward_recurrence(op) || op == &kRecurrenceGradient || op == &kHalfRecurrenceGradient;
}

namespace recurrence {
enum Input : int {
  kProjected,  ///< [B, T, G H]
  kKernel,     ///< [H, G H]
  kBias,       ///< [G H]
  kFirstH,     ///< [B, H]
  kFirstC,     ///< [B, H]. Only the LSTM changes it.
  kMask,       ///< bool [B, T]
  kDropout,    ///< [B, P H]
};
enum Output : int {
  kSequence,  ///< [B, T, H]: h after each step. Narrow.
  kLastH,
  kLastC,
  kEntering,  ///< [B, T, P H]: h before each step, times the dropout. Narrow.
  kSaved,     ///< [B, T, saved H]. Masked steps' values mean nothing.
};
}  // namespace recurrence

namespace recurrence_gradient {
enum Input : int {
  kOfSequence,  ///< Not to be read unless `has_sequence_gradient`.
  kOfLastH,
  kOfLastC,
  kTransposedKernel,  ///< [G H, H]
  kSaved,
  kMask,
  kDropout,
};
enum Output : int {
  kOfProjected,  ///< Narrow.
  /// Of h times the kernel. Only the GRU writes it; elsewhere it equals kOfProjected. Narrow.
  kOfProduct,
  kOfFirstH,
  kOfFirstC,
  kWorkspace,  ///< [B, P H]
};
}  // namespace recurrence_gradient

}  // namespace surefit
