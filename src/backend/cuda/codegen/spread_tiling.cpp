#include "backend/cuda/codegen/spread_tiling.h"

#include <algorithm>
#include <vector>

namespace surefit::cuda {
namespace {

using std::int64_t;

// What a thread's registers hold: units of samples, tiles of sums, and packets on their way.
constexpr int64_t kMostCells = 8;
constexpr int64_t kMostTiles = 16;
constexpr int64_t kMostPackets = 16;

double real(int64_t x) { return static_cast<double>(x); }

int64_t cells_of_a_thread(const SpreadTiling& tiling) {
  return round_up(ceil_div(tiling.rows() * tiling.owned, tiling.threads()), tiling.width);
}
int64_t trips_of(const SpreadTiling& tiling) { return ceil_div(tiling.chunks(), tiling.k_warps()); }
int64_t passes_of(const SpreadTiling& tiling) {
  return ceil_div(tiling.size.batch, tiling.groups * tiling.rows());
}

/// Sets what follows from the shape of the tile. False if it does not fit.
bool complete(SpreadTiling& tiling, const CudaTarget& target) {
  const int64_t cells = ceil_div(tiling.rows() * tiling.owned, tiling.threads());
  if (cells > kMostCells || int64_t{tiling.m} * tiling.n > kMostTiles) return false;
  while (tiling.width < std::min<int64_t>(cells, 4) &&
         tiling.size.units % (int64_t{2} * tiling.width) == 0)
    tiling.width *= 2;
  while (tiling.shared_bytes() > target.most_shared_bytes() && tiling.folds < tiling.k_warps())
    tiling.folds *= 2;
  tiling.depth = static_cast<int>(std::min(trips_of(tiling), kMostPackets / 2 / tiling.m));
  tiling.groups = std::min(target.multiprocessors() / tiling.members() * tiling.teams, kMostGroups);
  if (tiling.groups == 0) return false;
  tiling.groups = ceil_div(tiling.size.batch, passes_of(tiling) * tiling.rows());
  return tiling.shared_bytes() <= target.most_shared_bytes();
}

void add_spread_tilings(std::vector<SpreadTiling>& all, const SpreadTiling& blocks,
                        const CudaTarget& target) {
  for (int m = 1; m <= 4; ++m) {
    for (int rows = 1; m * rows <= 8; rows *= 2) {
      for (int columns = 1; 32 * rows * columns <= blocks.threads(); columns *= 2) {
        const auto n = static_cast<int>(ceil_div(blocks.lines() / 8, columns));
        SpreadTiling tiling{blocks.size, blocks.owned, blocks.teams, m, n, rows, columns};
        if (complete(tiling, target)) all.push_back(tiling);
      }
    }
  }
}

/// Those of a GeForce have a quarter of the rate.
bool has_fast_tensor_cores(const CudaTarget& target) {
  return target.architecture() == 80 ||
         (target.architecture() >= 90 && target.architecture() < 120);
}

/// A cell without gates has less to compute and to store.
double weight_of_a_cell(const StepGemm& size) { return size.inputs * size.results > 1 ? 1 : 0.3; }

// The constants are fitted to 150 tilings of 12 layers, both ways, on an H200. They are within 7%,
// and the choice is 2% from the best on average.
double cycles_of_a_step(const SpreadTiling& tiling, const CudaTarget& target) {
  const int64_t teams = std::min<int64_t>(tiling.teams, tiling.groups);
  const int64_t warps =
      teams * tiling.row_warps * tiling.k_warps() * ceil_div(tiling.lines(), int64_t{8} * tiling.n);
  const double instructions = real(ceil_div(warps, 4) * 2 * tiling.m * tiling.n);
  const double multiplying =
      real(trips_of(tiling)) * (60 + instructions * (has_fast_tensor_cores(target) ? 11.3 : 34));
  const double exchanging =
      2800 + 11.7 * real(tiling.members()) + real(teams * tiling.message_bytes()) / 200;
  const double adding =
      150 * tiling.folds + real(teams * tiling.k_warps() * tiling.rows() * tiling.lines()) / 24;
  const double cells = (tiling.teams == 1 ? 165 : 95) * real(cells_of_a_thread(tiling)) +
                       1.2 * real(teams * tiling.rows() * tiling.owned);
  return real(passes_of(tiling)) *
         (multiplying + exchanging + adding + cells * weight_of_a_cell(tiling.size));
}

}  // namespace

int64_t SpreadTiling::shared_bytes() const {
  const int64_t sums = k_warps() / folds * rows() * (lines() | 8);
  return 4 * (lines() * (16 * (chunks() | 1) + 2) +
              teams * (2 * rows() + std::max(sums, members() * (rows() + 8))));
}

double estimated_cycles(const SpreadTiling& tiling, const CudaTarget& target) {
  const double loading_weights = 3000 + 4.5 * real(tiling.lines() * tiling.chunks());
  return loading_weights + real(tiling.size.steps) * cycles_of_a_step(tiling, target);
}

double estimated_cycles_apart(const StepGemm& size, const CudaTarget& target) {
  const double cells = real(size.batch * size.units) / real(target.multiprocessors());
  const double multiplications = cells * real(size.inputs * size.results * size.units);
  const double step = 11000 + 4 * cells * weight_of_a_cell(size) +
                      multiplications / (has_fast_tensor_cores(target) ? 650 : 110);
  return 4000 + real(size.steps) * step;
}

std::optional<SpreadTiling> choose_spread_tiling(const StepGemm& size, const CudaTarget& target) {
  std::vector<SpreadTiling> all;
  const int64_t most_owned = std::min(round_up(size.units, 8), kMostCells * kBlockThreads / 16);
  for (int64_t owned = 8; owned <= most_owned; owned += 8) {
    for (const int teams : {1, 2}) add_spread_tilings(all, {size, owned, teams}, target);
  }
  if (all.empty()) return std::nullopt;
  return std::ranges::min(all, {},
                          [&](const SpreadTiling& each) { return cycles_of_a_step(each, target); });
}

}  // namespace surefit::cuda
