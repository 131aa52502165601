#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "backend/cpu/compiled_loop.h"
#include "backend/cpu/tile.h"

namespace surefit::cpu {

/// Element-wise operations of one level that run together, strip by strip.
struct StripLoop {
  /// A register with an element for each point, that the strip loop reads or that outlives it.
  struct Port {
    int reg;
    bool is_written = false;
    std::size_t storage = 0;
    /// If it is written and then stored: where. The strip loop writes straight there when it can.
    int buffer = -1;
    Access access{};
  };

  std::vector<StripOp> strip_ops;
  std::vector<Port> ports;
  std::vector<Port> inner;  ///< Registers that hold one strip, between two strip ops.
  decltype(StripFunctions::run) run = nullptr;
};

/// One instruction of the tile interpreter: a loop over whole registers.
struct TileStep {
  enum class Action : std::uint8_t {
    Fill,      ///< With `literal`.
    Offsets,   ///< Of `terms`.
    Load,      ///< From `buffer`.
    LoadData,  ///< From the region's data.
    Position,
    Operation,  ///< `op` of values of the dtype `from`. The assembler puts these in strip loops.
    StripLoop,
    Compiled,
    Map,  ///< An operation that strip loops lack.
    CheckIndex,
    RandomBits,
    Permutation,
    Repeat,      ///< A value for each line, or a uniform one, to `level`.
    Replicate,   ///< A value for each coordinate in a line to every line.
    Accumulate,  ///< Into the register `out`, which an earlier Fill owns.
    Store,
    StoreData,
  };

  Action action;
  Level level;
  DType dtype = DType::Int64;
  int out = -1;
  std::array<int, 3> in{-1, -1, -1};
  std::array<std::int64_t, 3> mask{-1, -1, -1};  ///< 0 for a uniform operand.
  std::size_t storage = 0;                       ///< Where `out` keeps its elements in the frame.
  Literal literal{};
  int buffer = -1;
  bool may_borrow = false;  ///< Whether a load may leave its elements in the buffer.
  Access access{};
  Terms terms{};
  ScalarOp op = ScalarOp::Add;
  DType from = DType::Float32;
  StripLoop strip_loop{};
  CompiledLoop compiled{};

  MapFunction map = nullptr;
  ReduceFunction reduce = nullptr;
  CopyFunction copy = nullptr;
  RepeatFunction repeat = nullptr;
  RandomFunction random = nullptr;

  /// The registers that it needs. Not for a StripLoop.
  std::vector<int> reads() const;
  void run(Frame& frame) const;
};

}  // namespace surefit::cpu
