#pragma once

// A loop over the lines of a tile and the vectors of each line, as instructions that have no
// registers yet. All that changes from call to call is in an array of 64-bit words.

#include <array>
#include <cstdint>
#include <vector>

#include "backend/cpu/jit/x86.h"
#include "surefit/dtype.h"

namespace surefit::cpu::jit {

/// The words that every loop starts with.
enum Word : int {
  kLines,
  kWholeWidth,  ///< The coordinates in whole vectors.
  kTailWidth,   ///< The others.
  kTailMask,    ///< Their bits with AVX-512. With AVX2, the address of a vector that selects them.
  kFixedWords,
};

/// Where the lines of some streams start. `word` holds the elements from each to the next, or the
/// address of a table of their positions.
struct Walk {
  int word;
  bool has_table;
};

/// Elements in memory, from the address in `word`.
struct Stream {
  enum class Kind : std::uint8_t { PerLine, PerCoord, Full };
  Kind kind;
  int word;
  DType dtype = DType::Float32;
  int walk = -1;   ///< Of a full one.
  int ahead = -1;  ///< A word with an address some lines later, to fetch from in a loop across.
  bool is_written = false;
};

/// A value, or an effect. Its operands are earlier nodes of its block.
struct Node {
  enum class Kind : std::uint8_t {
    Word,         ///< The low half of word `number`, in every lane.
    Load,         ///< From stream `number`.
    Store,        ///< To stream `number`.
    Unary,        ///< `opcode` with `immediate`.
    Binary,       ///< Likewise.
    Shift,        ///< By `immediate`, in the direction that `number` encodes.
    Choose,       ///< The third operand where `opcode` holds of the first two, else the fourth.
    RoundToHalf,  ///< To float16.
    Inside,       ///< The first operand, but the second in the lanes past the end of the line.
    Held,         ///< Accumulator `number`.
    Hold,         ///< Sets accumulator `number`.
  };
  Kind kind;
  std::array<int, 4> in{-1, -1, -1, -1};
  x86::Opcode opcode{};
  int immediate = -1;
  int number = -1;

  bool is_effect() const { return kind == Kind::Store || kind == Kind::Hold; }
};
using Block = std::vector<Node>;

struct VectorProgram {
  /// So many general registers are free for walks, and vector registers for accumulators.
  static constexpr int kMostWalks = 9, kMostAccumulators = 8;

  int lanes;  ///< 8 for AVX2, or 16 for AVX-512.
  std::vector<std::int64_t> words = std::vector<std::int64_t>(kFixedWords);
  std::vector<Walk> walks{};
  std::vector<Stream> streams{};
  int accumulators = 0;
  /// `start` and `finish` run before and after each line. With `across`, they run instead around
  /// each vector's run down kReducedLines lines.
  bool across = false;
  Block start{}, body{}, finish{};
};

struct MachineCode {
  /// A function of the words' address, which is aligned to 64 bytes.
  std::vector<std::uint8_t> bytes;
  std::int64_t words;  ///< With those that it keeps its own values in.
};

MachineCode generate(const VectorProgram& program);

}  // namespace surefit::cpu::jit
