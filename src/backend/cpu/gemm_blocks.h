#pragma once

// How a task's share of a GEMM is cut into blocks that fit the second-level cache.

#include <cstdint>

#include "backend/cpu/gemm_operand.h"

namespace surefit::cpu {

struct GemmBlocks {
  /// Of the largest block.
  std::int64_t rows = 1, columns = 1, k_size = 1;
  std::int64_t strip = 1;    ///< The rows that are multiplied, and reach the epilogue, together.
  std::int64_t width = 0;    ///< The columns that it really has, in whole vectors.
  bool packs = true;         ///< The right operand is copied to panels.
  bool interleaves = false;  ///< Those are then interleaved.
  bool keeps_right = false;  ///< A block's columns of it fit the cache at their full K.
  bool turns_left = false;   ///< A transposed left operand is copied the right way round.
  bool is_thin = false;     ///< Blocks follow the right operand's order, and none is fetched ahead.
  bool takes_dots = false;  ///< They are multiplied by `GemmTile::dots`.
};

/// For a task that has at most `rows` and `columns` of the whole GEMM.
GemmBlocks choose_blocks(const GemmSize& whole, std::int64_t rows, std::int64_t columns,
                         const GemmOperand& left, const GemmOperand& right, const GemmTile& tile);

}  // namespace surefit::cpu
