#include <algorithm>

#include "backend/cuda/codegen/generate.h"

namespace surefit::cuda {

bool Card::uses_library(const ProductSize& size) const {
  // Below this a product takes a few microseconds, and what is fused into it matters more than
  // the rate of its arithmetic. A skinny one is bound by memory at any size.
  constexpr double kMultiplications = 1 << 28;
  const double count =
      static_cast<double>(size.batch * size.rows * size.columns) * static_cast<double>(size.depth);
  return count >= kMultiplications && std::min({size.rows, size.columns, size.depth}) >= 48;
}

std::int64_t Card::parts_for(const ProductSize& size) const {
  // The warps of one block share out a depth of up to about 2,000 without another kernel.
  if (size.depth < 2048 || uses_library(size)) return 1;
  const std::int64_t tiles = size.batch * ceil_div(size.rows, 32) * ceil_div(size.columns, 32);
  return std::min(2 * multiprocessors() / tiles, size.depth / 512);
}

std::int64_t Card::parts_for(const ReductionSize& size) const {
  const std::int64_t blocks = size.across_rows ? ceil_div(size.rows, 8) : size.rows;
  const std::int64_t per_block = size.rows * size.columns / blocks;
  return per_block < 16384 ? 1 : std::min(4 * multiprocessors() / blocks, per_block / 4096);
}

}  // namespace surefit::cuda
