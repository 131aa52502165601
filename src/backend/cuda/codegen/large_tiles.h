#pragma once

// How the GEMM of kernels/tiled_gemm.cuh is laid out over a card.

#include <cstdint>

#include "backend/cuda/codegen/generate.h"

namespace surefit::cuda {

/// The bytes of k that a block multiplies at a time.
constexpr std::int64_t kSlabBytes = 128;

/// A block takes `count` tiles, one below another, and each of those slab by slab. The slabs pass
/// through a ring of stages in shared memory, and a tile's results take the place of its last slab.
struct LargeTiles {
  std::int64_t rows, columns;
  std::int64_t count = 1;
  std::int64_t stages = 2;
  std::int64_t stage_bytes = 0;
  std::int64_t ring_bytes = 0;
  double cycles = 0;  ///< What a model of the card expects the GEMM to take.

  /// Of the results. It spreads a column over the banks.
  std::int64_t pitch() const { return columns + 8; }
};

/// The fastest by that model. If the GEMM `reduces`, a block takes all the rows of one matrix.
LargeTiles choose_large_tiles(const GemmSize& size, bool reduces, const CudaTarget& target);

/// The blocks that are to fit a multiprocessor, so that one multiplies while another stores.
int resident_tiles(const CudaTarget& target);

}  // namespace surefit::cuda
