#pragma once

// Loops over a tile's registers, compiled for every instruction set and chosen at run time.
// Registers are padded, so a loop may run on to a multiple of kPadding elements.

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "ir/scalar_op.h"

namespace surefit::cpu {

/// Elements in the widest vector that is used.
constexpr std::int64_t kPadding = 16;

struct Operands {
  void* out;
  std::array<const void*, 3> in;  ///< These may lie in a buffer, and so have no padding.
  /// Element i of an input is at `i & mask`.
  std::array<std::int64_t, 3> mask;
};

using MapFunction = void (*)(const Operands& operands, std::int64_t count);

/// `op` on operands of dtype `from` (for Select, the two values), giving `to`. Only for what strip
/// loops lack, and not CheckIndex.
MapFunction map_function(ScalarOp op, DType from, DType to);

/// Combines a tile of `lines` lines of `width` elements into `totals`: one total for each line,
/// or with `across`, one for each coordinate in a line. Those take in kReducedLines lines at a
/// time, so tiles of any multiple of that give the same sums.
constexpr std::int64_t kReducedLines = 8;
using ReduceFunction = void (*)(void* totals, const void* tile, std::int64_t lines,
                                std::int64_t width);
ReduceFunction reduce_function(ScalarOp op, DType dtype, bool across);

/// Where lines lie: line i starts `offset` plus `starts[i]` elements from `first`, or without a
/// table, `offset + i * stride`.
struct Lines {
  const void* first;
  std::int64_t stride;
  const std::int64_t* starts = nullptr;
  std::int64_t offset = 0;

  std::int64_t start_of(std::int64_t line) const {
    return offset + (starts != nullptr ? starts[line] : line * stride);
  }
};

/// Copies `lines` lines of exactly `width` elements.
using CopyFunction = void (*)(const Lines& to, const Lines& from, std::int64_t lines,
                              std::int64_t width);
/// Between memory of `dtype` and registers, which are of the dtype `held_as(dtype)`.
CopyFunction copy_function(DType dtype, bool storing);

/// Fills line i of a tile with element i of `from`.
using RepeatFunction = void (*)(void* tile, const void* from, std::int64_t lines,
                                std::int64_t width);
RepeatFunction repeat_function(DType dtype);

/// `weight * (x / divisor)`, with the division rounded down.
struct Quotient {
  double inverse;  ///< Of the divisor.
  double weight;
};

/// Writes `offset` plus the quotients for `count` values of x from `first` on. Exact while all of
/// those are under 2^50.
using QuotientFunction = void (*)(std::span<const Quotient> quotients, std::int64_t offset,
                                  std::int64_t first, std::int64_t count, std::int64_t* out);
QuotientFunction quotient_function();

/// Draws `count` numbers, each four from one counter: from those in `counters`, or without a table,
/// from those that count up from `first`.
using RandomFunction = void (*)(std::int32_t* out, std::int32_t key0, std::int32_t key1,
                                const std::int64_t* counters, std::int64_t first,
                                std::int64_t count);
RandomFunction random_function();

/// The name of the instruction set in use, such as "AVX2".
std::string_view instruction_set();

}  // namespace surefit::cpu
