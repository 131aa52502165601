#pragma once

#include <cstddef>
#include <vector>

#include "backend/cpu/tile_step.h"

namespace surefit::cpu {

/// How a program's axes lie in its tiles.
struct TileLayout {
  Axis major = kRow;
  Axis minor = kColumn;
  /// Only for a program that reduces: the rows and columns of a tile, whether a row's columns
  /// all fit in one, and whether every line is a multiple of kPadding long.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  bool whole_rows = true;
  bool whole_vectors = false;
};

/// A kernel's program as steps over tiles. Each value is computed at its own level, so what
/// depends only on the row costs one element a row.
class TileProgram {
 public:
  /// Does the program's stores. If it has a result, writes that to the region's data; if it uses a
  /// matrix product, reads that from there.
  TileProgram(const Program& program, const TileLayout& layout);

  /// A program that reduces must be given whole rows.
  void run(const Region& region, const Bindings& bindings) const;

  /// A rough cost.
  double cycles_per_point() const;

 private:
  friend class TileAssembler;

  /// Steps that run once for a block of rows, and then steps that run for each tile of it.
  struct Phase {
    std::vector<TileStep> once;
    std::vector<TileStep> each_tile;
  };

  void run_reduction(Frame& frame) const;

  TileLayout layout_;
  std::vector<TileStep> uniform_;
  std::vector<Phase> phases_;
  int registers_ = 0;
  std::size_t storage_ = 0;
};

}  // namespace surefit::cpu
