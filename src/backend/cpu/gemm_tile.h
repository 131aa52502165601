#pragma once

// The register-tiled kernel that every GEMM on the CPU runs on.

#include <cstdint>

#include "backend/cpu/lookahead.h"

namespace surefit::cpu {

/// A block of an operand. Element (i, k), where k runs along the summed axis, is at
/// `base[outer[i] + k_offsets[k]]`. That covers plain, transposed and gathered matrices and the
/// windows of a convolution, so the left operand is read where it lies.
struct Block {
  const float* base;
  const std::int64_t* outer;
  const std::int64_t* k_offsets;
  bool is_turned = false;  ///< It comes from `GemmTile::turn`.
};

inline bool is_consecutive(const std::int64_t* offsets, std::int64_t count) {
  for (std::int64_t i = 1; i < count; ++i) {
    if (offsets[i] != offsets[0] + i) return false;
  }
  return true;
}

/// A block of the right operand, in whole vectors. Its rows are `stride` apart, or if that is 0,
/// it is packed.
struct Panels {
  const float* first;
  std::int64_t stride = 0;
  bool is_interleaved = false;
};

/// So many products of one size, whose operands and results are so many floats apart.
struct Batch {
  std::int64_t count = 1;
  std::int64_t left = 0, right = 0, result = 0;
};

/// A multiple of the rows in every register tile. A result must have room for a multiple of it.
constexpr std::int64_t kTileRows = 24;

struct GemmTile {
  std::int64_t lanes;    ///< Floats in a vector.
  std::int64_t columns;  ///< In the widest register tile.

  /// The rows of the register tile for so many columns.
  std::int64_t rows_for(std::int64_t width) const { return width > columns - lanes ? 6 : 8; }

  /// Lays the right operand out for `multiply`, in `round_up(columns, lanes) * k_size` floats.
  void (*pack)(float* packed, const Block& right, std::int64_t columns, std::int64_t k_size);

  /// Null unless it pays on this processor. Rearranges a packed operand of one vector of columns,
  /// for a left operand in which every four values of k are neighbours.
  void (*interleave)(float* packed, std::int64_t k_size);

  /// Copies a transposed left operand, so that each register tile finds its own elements in one
  /// run. `values` has room for `round_up(rows, kTileRows) * (k_size + 2)`, and `tables` for `rows
  /// + k_size`.
  Block (*turn)(float* values, std::int64_t* tables, const Block& left, std::int64_t rows,
                std::int64_t k_size);

  /// Sets or adds to `result`, whose rows are `round_up(columns, lanes)` apart. Each element is
  /// summed in the order of k, so cutting a GEMM into blocks does not change it, unless
  /// `right` is interleaved. Meanwhile it fetches up to `fetches` lines of `ahead`, evenly.
  void (*multiply)(float* result, bool adds, const Block& left, const Panels& right,
                   std::int64_t rows, std::int64_t columns, std::int64_t k_size, Lookahead& ahead,
                   std::int64_t fetches);

  /// The same for many small products, with nothing to fetch.
  void (*multiply_batch)(float* result, bool adds, const Block& left, const Panels& right,
                         std::int64_t rows, std::int64_t columns, std::int64_t k_size,
                         const Batch& batch);

  /// The same for few rows and two operands that are dense along k. It needs no packing, but sums
  /// each lane of k apart.
  void (*dots)(float* result, bool adds, const Block& left, const Block& right, std::int64_t rows,
               std::int64_t columns, std::int64_t k_size);

  /// It multiplies pairs of bfloat16, and has only `pack` and `multiply`. See gemm_bfloat16.h.
  bool takes_pairs = false;
};

/// For the best instruction set that this processor has.
GemmTile gemm_tile();

}  // namespace surefit::cpu
