#pragma once

// A strip loop takes a strip of eight vectors through many element-wise operations while it is held
// in the processor's registers. Each operation is a strip op: a function that ends by jumping to
// the next.

#include <array>
#include <cstdint>

#include "ir/scalar_op.h"

namespace surefit::cpu {

/// Elements in the longest strip. Registers are padded to a multiple of it.
constexpr std::int64_t kStrip = 128;

/// Where a strip op finds an operand.
enum class Form : std::uint8_t {
  Absent,
  Held,    ///< It is what the strip op before left.
  Array,   ///< In a register with an element for each point.
  Scalar,  ///< In a register with one element for all.
};
using Forms = std::array<Form, 3>;

/// Its true type depends on the instruction set.
using StripFunction = void (*)();

struct StripOp {
  StripFunction function = nullptr;
  /// The operands that are not held, in order.
  std::array<int, 2> registers{};
  /// The strip at point i is at element `i & mask`: a value that only its own strip loop needs has
  /// a mask of 0, and so stays in a few cache lines.
  std::array<std::int64_t, 2> masks{-1, -1};
};

/// For 32-bit registers, and the best instruction set that this processor has.
struct StripFunctions {
  /// `op` on operands of dtype `from` (for Select, the two values), giving `to`. Null if there is
  /// no such strip op. If any has `op`, so does the one that holds the first operand.
  StripFunction (*operation)(ScalarOp op, DType from, DType to, const Forms& forms);
  StripFunction take_array, take_scalar;
  StripFunction put;   ///< Writes the strip to a register.
  StripFunction stop;  ///< Ends every strip loop.
  /// Takes whole strips from `begin`, a multiple of kStrip, until they reach `end`.
  void (*run)(const StripOp* strip_ops, const void* const* registers, std::int64_t begin,
              std::int64_t end);
};

StripFunctions strip_functions();

}  // namespace surefit::cpu
