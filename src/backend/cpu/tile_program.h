#pragma once

#include <cstddef>
#include <vector>

#include "backend/cpu/tile_step.h"

namespace surefit::cpu {

/// How a program's axes lie in its tiles.
struct TileLayout {
  Axis major = kRow;
  Axis minor = kColumn;
  /// The whole kernel's extents along those.
  std::int64_t lines = 0;
  std::int64_t width = 0;
  /// Only for a program that reduces: the rows and columns of a tile, whether a row's columns
  /// all fit in one, and whether every line is a multiple of kPadding long.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  bool whole_rows = true;
  bool whole_vectors = false;

  /// A block is tiles that have the same lines if this holds, and otherwise the same coordinates.
  bool reduces_along_lines() const { return rows > 0 && major == kRow; }
  bool reduces_across_lines() const { return rows > 0 && major != kRow; }
};

/// The lines in a tile of a program that does not reduce.
std::int64_t lines_in_a_tile(std::int64_t width);

/// A kernel's program as steps over tiles. Each value is computed at its own level, so what
/// depends only on the row costs one element a row.
class TileProgram {
 public:
  /// Steps, in lists that run for the whole region and then, phase by phase, once for a block and
  /// for each tile of it.
  using Steps = std::vector<TileStep>;
  struct Phase {
    Steps once, each_tile;
  };
  struct Code {
    Steps for_region;
    std::vector<Phase> phases;
    int registers = 0;
    std::size_t storage = 0;

    /// In the order in which they first run.
    std::vector<Steps*> lists();
  };

  /// Does the program's stores. If it has a result, writes that to the region's data; if it uses a
  /// GEMM, reads that from there.
  TileProgram(const Program& program, const TileLayout& layout);

  /// A program that reduces must be given whole rows.
  void run(const Region& region, const Bindings& bindings) const;

  /// A rough cost.
  double cycles_per_point() const;

 private:
  TileLayout layout_;
  Code code_;
  bool has_tall_tiles_ = false;
};

/// One step for each value of the program, with no storage yet.
TileProgram::Code assemble(const Program& program, const TileLayout& layout);
/// Joins what it can into loops of machine code, on processors with AVX2 or AVX-512.
void compile_loops(TileProgram::Code& code, const TileLayout& layout);
/// Joins the other operations into strip loops.
void form_strip_loops(TileProgram::Code& code, const TileLayout& layout);
void allocate_storage(TileProgram::Code& code);

}  // namespace surefit::cpu
