#pragma once

// The register-tiled kernel that every matrix product on the CPU runs on.

#include <cstdint>

namespace surefit::cpu {

/// A block of an operand. Element (i, k), where k runs along the summed axis, is at
/// `base[outer[i] + depth[k]]`. That covers plain, transposed and gathered matrices and the
/// windows of a convolution, so the left operand is read where it lies.
struct Block {
  const float* base;
  const std::int64_t* outer;
  const std::int64_t* depth;
};

/// Rows in a register tile. Results are written in whole tiles' rows and whole vectors.
constexpr std::int64_t kTileRows = 6;

struct ProductTile {
  std::int64_t lanes;    ///< Floats in a vector.
  std::int64_t columns;  ///< In a register tile.

  /// Lays the right operand out for `multiply`, in `round_up(columns, lanes) * depth` floats.
  void (*pack)(float* packed, const Block& right, std::int64_t columns, std::int64_t depth);

  /// Sets or adds to `result`, whose rows are `round_up(columns, lanes)` apart. Each element is
  /// summed in the order of k, so cutting a product into blocks does not change it. `streams`:
  /// the left operand is too large for the cache, and should be fetched ahead.
  void (*multiply)(float* result, bool adds, const Block& left, const float* packed,
                   std::int64_t rows, std::int64_t columns, std::int64_t depth, bool streams);
};

/// For the best instruction set that this processor has.
ProductTile product_tile();

}  // namespace surefit::cpu
