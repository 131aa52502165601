#pragma once

#include <vector>

#include "backend/cpu/jit/vector_program.h"

namespace surefit::cpu::jit {

/// Where a loop keeps its place, in general registers.
struct LoopRegisters {
  static constexpr int kWords = x86::kRdi;
  static constexpr int kSpare = x86::kRax;
  static constexpr int kCoord = x86::kRcx;
  static constexpr int kLine = x86::kRdx;
  std::vector<int> positions;  ///< By walk.
  std::vector<int> bases;      ///< By stream. It is -1 where the address stays in its word.

  static x86::Operand word(int number) { return {.base = kWords, .displacement = 8 * number}; }
};

/// Loads the mask that `write_block` needs for a line's last, partial vector.
void write_tail_mask(x86::Assembler& out, int lanes);

/// Gives the block's values vector registers, and writes its instructions. Returns how many words
/// they need, with those for the values that did not fit.
std::int64_t write_block(x86::Assembler& out, const VectorProgram& program,
                         const LoopRegisters& registers, const Block& block, bool is_tail);

}  // namespace surefit::cpu::jit
