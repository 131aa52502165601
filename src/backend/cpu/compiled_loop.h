#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "backend/cpu/tile.h"

namespace surefit::cpu {

/// Steps of a tile that run as machine code, which takes each vector through all of them.
struct CompiledLoop {
  /// What the code is told before each tile, in one of its words. See jit/vector_program.h.
  struct Argument {
    enum class Kind : std::uint8_t {
      Value,       ///< The first element of `reg`.
      Register,    ///< The address of `reg`.
      Buffer,      ///< That of `access` in `buffer`, before its lines' own offsets.
      Ahead,       ///< The same, some lines later.
      Data,        ///< That of the tile in the region's data.
      Width,       ///< The tile's.
      DataStride,  ///< The region's.
      LineStride,  ///< That of the Offsets in `reg`.
      LineTable,   ///< The address of their table.
    };
    Kind kind;
    int word = 0;
    int reg = -1;
    int buffer = -1;
    Access access{};
    std::int64_t element_bytes = 4;
    bool has_table = false;  ///< Whether a buffer's lines are found by one.
  };
  /// A register that it fills.
  struct Output {
    int reg;
    std::size_t storage = 0;
  };

  std::vector<Argument> arguments;
  std::vector<Output> outputs;
  std::vector<int> loaded_buffers;
  std::vector<std::int64_t> words;  ///< With the constants in them.
  std::int64_t room = 0;            ///< The words that the code needs.
  int lanes = 0;
  /// Whether a tile whose lines touch can go as a single line.
  bool ignores_lines = true;
  bool uses_tiles = false;  ///< Whether any of its registers has an element for each point.
  double cycles_per_point = 0;
  std::shared_ptr<const void> code;

  std::vector<int> reads() const;
  void run(Frame& frame) const;
};

}  // namespace surefit::cpu
