#include "backend/cuda/codegen/tiling.h"

#include <algorithm>
#include <limits>

namespace surefit::cuda {
namespace {

constexpr int kWarps = kBlockThreads / 32;
// Of the 128 registers that let two blocks share a multiprocessor.
constexpr int kOperandAndSumRegisters = 84;

/// Small products are bound by the time that loads take to arrive, large ones by how many a
/// multiprocessor can do. The constants are cycles on a Hopper card.
double estimated_cycles(const Tiling& tiling, const ProductSize& size, const Card& card) {
  const auto blocks = static_cast<double>(ceil_div(tiling.blocks(size), card.multiprocessors()));
  const auto trips = static_cast<double>(ceil_div(size.depth, tiling.depth()));
  const auto results = static_cast<double>(tiling.rows() * tiling.columns());
  const double register_bytes =
      trips * tiling.unroll * kWarps * (8 * tiling.m + 4 * tiling.n) * 128;
  const auto fetched_bytes = static_cast<double>(
      (std::min(tiling.rows(), size.rows) + std::min(tiling.columns(), size.columns)) * size.depth *
      4);
  const double busy = std::max(register_bytes / 64, fetched_bytes / 32) +
                      results * (0.3 + 0.08 * tiling.depth_warps) + 100;
  const double waiting = 700 * trips + 600 * std::max(1.0, results / 1024) + 400;
  return blocks * busy + std::max(1.0, blocks / 2) * waiting;
}

}  // namespace

Tiling choose_tiling(const ProductSize& size, const Card& card) {
  Tiling best;
  double best_cycles = std::numeric_limits<double>::infinity();
  const auto consider = [&](Tiling tiling) {
    tiling.depth_warps = kWarps / (tiling.row_warps * tiling.column_warps);
    const std::int64_t steps = ceil_div(size.depth, std::int64_t{16} * tiling.depth_warps);
    const int most =
        (kOperandAndSumRegisters - 4 * tiling.m * tiling.n + 4) / (8 * tiling.m + 4 * tiling.n);
    tiling.unroll = static_cast<int>(ceil_div(steps, ceil_div(steps, most)));
    const double cycles = estimated_cycles(tiling, size, card);
    if (cycles >= best_cycles) return;
    best = tiling;
    best_cycles = cycles;
  };
  for (const int m : {1, 2}) {
    for (const int n : {1, 2, 4}) {
      for (int row_warps = 1; row_warps <= kWarps; row_warps *= 2) {
        for (int column_warps = 1; row_warps * column_warps <= kWarps; column_warps *= 2)
          consider({m, n, row_warps, column_warps});
      }
    }
  }
  return best;
}

}  // namespace surefit::cuda
