#pragma once

#include <array>
#include <cstddef>

#include "backend/cpu/tile.h"

namespace surefit::cpu {

/// One instruction of the tile interpreter: a loop over whole registers.
struct TileStep {
  enum class Action : std::uint8_t {
    Fill,      ///< With `literal`.
    Load,      ///< From `buffer`.
    LoadData,  ///< From the region's data.
    Position,
    Map,
    CheckIndex,
    RandomBits,
    Permutation,
    Splat,       ///< A uniform value to one whole vector.
    Repeat,      ///< A value for each line, or a uniform one, to `level`.
    Replicate,   ///< A value for each place in a line to every line.
    Accumulate,  ///< Into the register `out`, which an earlier Fill owns.
    Store,
    StoreData,
  };

  Action action;
  Level level;
  DType dtype;
  int out = -1;
  std::array<int, 3> in{-1, -1, -1};
  std::array<std::int64_t, 3> mask{-1, -1, -1};
  std::size_t storage = 0;  ///< Where `out` keeps its elements in the frame.
  Literal literal{};
  int buffer = -1;
  bool may_borrow = false;
  Access access{};

  MapFunction map = nullptr;
  ReduceFunction reduce = nullptr;
  CopyFunction copy = nullptr;
  RepeatFunction repeat = nullptr;
  RandomFunction random = nullptr;

  void run(Frame& frame) const;
};

}  // namespace surefit::cpu
