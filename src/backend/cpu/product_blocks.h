#pragma once

// How a task's share of a matrix product is cut into blocks that fit the second-level cache.

#include <cstdint>

#include "backend/cpu/product_operand.h"

namespace surefit::cpu {

struct ProductBlocks {
  /// Of the largest block.
  std::int64_t rows = 1, columns = 1, depth = 1;
  std::int64_t width = 0;    ///< The columns that it really has, in whole vectors.
  bool packs = true;         ///< The right operand is copied to panels.
  bool interleaves = false;  ///< Those are then interleaved.
  bool keeps_right = false;  ///< A block's columns of it fit the cache at their full depth.
  bool turns_left = false;   ///< A transposed left operand is copied the right way round.
};

/// For a task that has at most `rows` and `columns` of the whole product.
ProductBlocks choose_blocks(const ProductSize& whole, std::int64_t rows, std::int64_t columns,
                            const ProductOperand& left, const ProductOperand& right,
                            const ProductTile& tile);

}  // namespace surefit::cpu
