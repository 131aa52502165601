#pragma once

#include <string>
#include <vector>

#include "backend/cuda/codegen/large_tiles.h"
#include "backend/cuda/codegen/patch.h"

namespace surefit::cuda {

/// Writes the epilogue of a large-tile GEMM. Each thread takes one run of neighbouring results, row
/// after row. So what depends only on the run is computed once for a tile, and a sum down the rows
/// stays in the thread's registers.
///
/// Its code uses `first_column`, `first_row` and `end_row`, and `tile`, the results.
class TileEpilogue {
 public:
  TileEpilogue(Source& source, const Kernel& kernel, const LargeTiles& tiles);

  /// The kernel's axes for the rows and the columns of a tile.
  Axis down() const { return kernel_.reduces ? kColumn : kRow; }
  Axis across() const { return kernel_.reduces ? kRow : kColumn; }
  DType result() const { return result_; }

  // Before a block's tiles, for each of them, and after them.
  void start(const Coords& batch);
  void write_tile();
  void finish();

 private:
  Patch patch_from(const std::string& column, int run);
  void define_results(Patch& patch, Instruction::Code code, Point point, const std::string& address,
                      int count);
  std::int64_t rows_together() const;
  void write_rows(Patch patch, const std::vector<int>& roots);

  Source& source_;
  const Kernel& kernel_;
  const Program& body_;
  const LargeTiles& tiles_;
  DType result_ = DType::Float32;
  std::vector<int> reductions_;
  int run_ = 1;
  std::int64_t rows_at_once_ = 1;
  Coords batch_;
};

}  // namespace surefit::cuda
