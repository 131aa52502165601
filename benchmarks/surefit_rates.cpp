// Prints, as a row of JSON, how fast this machine's cores multiply and read memory together.

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "backend/cpu/gemm_bfloat16.h"
#include "backend/cpu/routine.h"
#include "core/thread_pool.h"
#include "runtime/timing.h"

namespace surefit::cpu {
namespace {

using std::int64_t;

/// The best of five runs in which every thread does `work`, per nanosecond.
template <class Task>
double best_rate(int64_t work, const Task& task) {
  double best = 0;
  for (int run = 0; run < 5; ++run) {
    const int64_t start = nanoseconds_now();
    parallel_for(thread_count(), thread_count(), task);
    best = std::max(best, static_cast<double>(work * thread_count()) /
                              static_cast<double>(nanoseconds_now() - start));
  }
  return best;
}

/// Of the register tile, on packed operands that stay in the core's own caches.
double gflops(const GemmTile& tile) {
  constexpr int64_t kRows = 96, kColumns = 256, kDepth = 128, kRepeats = 1500;
  std::vector<int64_t> ks(kDepth), rows(kRows);
  std::iota(ks.begin(), ks.end(), 0);
  for (int64_t row = 0; row < kRows; ++row) rows[row] = row * kDepth;
  return best_rate(2 * kRows * kColumns * kDepth * kRepeats, [&](int /*task*/) {
    Scratch left, right, result;
    Lookahead none;
    const Block block{left.reserve<float>(kRows * kDepth), rows.data(), ks.data()};
    // Zeros would draw less power than real numbers do, and so allow a higher clock.
    auto* panels = right.reserve<float>(kDepth * kColumns);
    std::iota(panels, panels + kDepth * kColumns, 0.37F);
    std::copy_n(panels, kRows * kDepth, left.reserve<float>(kRows * kDepth));
    for (int64_t i = 0; i < kRepeats; ++i) {
      tile.multiply(result.reserve<float>(kRows * kColumns), false, block, {panels}, kRows,
                    kColumns, kDepth, none, 0);
    }
  });
}

double gigabytes_a_second() {
  const int64_t share = (int64_t{1} << 30) / thread_count();
  Scratch memory;
  const auto* zeros = memory.reserve<char>(share * thread_count());
  std::vector<const void*> found(thread_count());
  return best_rate(share,
                   [&](int task) { found[task] = std::memchr(zeros + task * share, 1, share); });
}

}  // namespace
}  // namespace surefit::cpu

int main() {
  using namespace surefit::cpu;
  fmt::print(
      "{{\"gflops\": {:.1f}, \"bfloat16_gflops\": {:.1f}, \"gigabytes_a_second\": {:.1f}}}\n",
      gflops(gemm_tile()), gflops(bfloat16_tile(best_bfloat16_unit())), gigabytes_a_second());
}
