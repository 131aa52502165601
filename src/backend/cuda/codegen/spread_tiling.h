#pragma once

#include <cstdint>
#include <optional>

#include "backend/cuda/codegen/generate.h"

namespace surefit::cuda {

constexpr std::int64_t kMostGroups = 256;
/// The workspace of a cooperative launch starts with a counter for each group of two layers.
constexpr std::int64_t kGroupCounterBytes = 2 * kMostGroups * 128;

/// The GEMM of each time step: each of `units` has `inputs` values going in, and `results` out.
struct StepGemm {
  std::int64_t batch, units, inputs, results, steps = 1;
};

/// How groups of blocks share that GEMM for a whole sequence. See kernels/spread_gemm.cuh.
struct SpreadTiling {
  StepGemm size;
  std::int64_t owned;  ///< The units of a block.
  int teams;         ///< Halves of a block share its weights, and one works while the other waits.
  int m = 1, n = 1;  ///< A warp has 16 m rows and 8 n results.
  int row_warps = 1, column_warps = 1;
  int folds = 1;  ///< The turns in which the warps that share out k add up their sums.
  int width = 1;  ///< The neighbouring units that a thread moves at once.
  int depth = 1;  ///< The chunks of k that a warp has on their way.
  std::int64_t groups = 1;

  int threads() const { return kBlockThreads / teams; }
  std::int64_t rows() const { return std::int64_t{16} * m * row_warps; }
  std::int64_t lines() const { return size.results * owned; }
  std::int64_t members() const { return ceil_div(size.units, owned); }
  /// Of 32 steps of k.
  std::int64_t chunks() const { return ceil_div(size.inputs * round_up(size.units, 8), 32); }
  int k_warps() const { return threads() / 32 / row_warps / column_warps; }
  std::int64_t blocks() const { return ceil_div(groups, teams) * members(); }
  std::int64_t shared_bytes() const;
  std::int64_t message_bytes() const { return rows() * (64 * chunks() + 4 * members()); }
};

/// The tiling that a model of the card expects to be fastest, whatever the number of steps. Empty
/// if the weights do not fit.
std::optional<SpreadTiling> choose_spread_tiling(const StepGemm& size, const CudaTarget& target);
/// What that model expects of the whole sequence, with its cells.
double estimated_cycles(const SpreadTiling& tiling, const CudaTarget& target);
/// The same if each time step has launches of its own.
double estimated_cycles_apart(const StepGemm& size, const CudaTarget& target);

}  // namespace surefit::cuda
