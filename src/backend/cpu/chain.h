#pragma once

// A chain takes a strip of eight vectors through many element-wise operations while it is held in
// the processor's registers. Each operation is a link: a function that ends by jumping to the next.

#include <array>
#include <cstdint>

#include "ir/scalar_op.h"

namespace surefit::cpu {

/// Elements in the longest strip. Registers are padded to a multiple of it.
constexpr std::int64_t kStrip = 128;

/// Where a link finds an operand.
enum class Form : std::uint8_t {
  Absent,
  Held,    ///< It is what the link before left.
  Array,   ///< In a register with an element for each point.
  Scalar,  ///< In a register with one element for all.
};
using Forms = std::array<Form, 3>;

/// Its true type depends on the instruction set.
using LinkFunction = void (*)();

struct Link {
  LinkFunction function = nullptr;
  /// The operands that are not held, in order.
  std::array<int, 2> registers{};
  /// The strip at point i is at element `i & mask`: a value that only its own chain needs has a
  /// mask of 0, and so stays in a few cache lines.
  std::array<std::int64_t, 2> masks{-1, -1};
};

/// For 32-bit registers, and the best instruction set that this processor has.
struct ChainFunctions {
  /// `op` on operands of dtype `from` (for Select, the two values), giving `to`. Null if there is
  /// no such link. If any has `op`, so does the one that holds the first operand.
  LinkFunction (*operation)(ScalarOp op, DType from, DType to, const Forms& forms);
  LinkFunction take_array, take_scalar;
  LinkFunction put;   ///< Writes the strip to a register.
  LinkFunction stop;  ///< Ends every chain.
  /// Takes whole strips from `begin`, a multiple of kStrip, until they reach `end`.
  void (*run)(const Link* links, const void* const* registers, std::int64_t begin,
              std::int64_t end);
};

ChainFunctions chain_functions();

}  // namespace surefit::cpu
