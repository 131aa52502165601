#include "backend/cuda/codegen/large_tiles.h"

#include <algorithm>
#include <vector>

namespace surefit::cuda {
namespace {

using std::int64_t;

constexpr int64_t kMostStages = 8;
// Past this many slabs, a tile's start and end are too small a share to be worth overlapping.
constexpr int64_t kMostOverlappedSlabs = 12;

int64_t slabs_of(const GemmSize& size) {
  return ceil_div(size.k_size * (size.is_half ? 2 : 4), kSlabBytes);
}

/// Sets all but `cycles`. False if not even two stages fit.
bool lay_out(LargeTiles& tiles, const GemmSize& size, bool reduces, const CudaTarget& target) {
  const int64_t slabs = slabs_of(size);
  const int64_t down = ceil_div(size.rows, tiles.rows);
  const int64_t strips = size.batch * ceil_div(size.columns, tiles.columns);
  const int64_t at_once = target.multiprocessors() * resident_tiles(target);
  if (reduces) {
    tiles.count = down;
  } else if (slabs <= kMostOverlappedSlabs && strips <= at_once) {
    tiles.count = ceil_div(down, at_once / strips);
  }
  const int64_t results = tiles.rows * tiles.pitch() * (size.is_half && !size.widens ? 2 : 4);
  const int64_t slab = (tiles.rows + round_up(tiles.columns, size.is_half ? 64 : 32)) * kSlabBytes;
  tiles.stage_bytes = tiles.count == 1 ? slab : std::max(slab, round_up(results, 1024));
  // One row of results is kept beside the ring.
  const int64_t room = target.most_shared_bytes(resident_tiles(target)) - 4 * tiles.columns;
  const int64_t steps = tiles.count * slabs;
  tiles.stages = std::min({steps + 1, room / tiles.stage_bytes, kMostStages});
  tiles.ring_bytes = std::max(std::min(tiles.stages, steps) * tiles.stage_bytes, results);
  return tiles.stages >= 2 && tiles.ring_bytes <= room;
}

/// A multiprocessor is busy with each of its blocks in turn, but they wait for memory together.
double estimated_cycles(const LargeTiles& tiles, const GemmSize& size, const CudaTarget& target) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const int64_t blocks = ceil_div(size.batch * ceil_div(size.columns, tiles.columns) *
                                      ceil_div(size.rows, tiles.rows * tiles.count),
                                  target.multiprocessors());
  const double slabs = real(slabs_of(size));
  const double results = real(tiles.rows * tiles.columns);
  const bool by_warp_groups = target.architecture() == 90 && size.is_half && tiles.rows == 128;
  const double loading =
      real(std::min(tiles.rows, size.rows) + std::min(tiles.columns, size.columns)) * 4;
  const double multiplying = results / (by_warp_groups ? 32 : size.is_half ? 20 : 15);
  const double busy = slabs * std::max(loading, multiplying) + results * 0.1 + 100;
  const double waiting = slabs * (100 + 800 / real(tiles.stages - 1)) + 600;
  const double waves = real(ceil_div(blocks, resident_tiles(target)));
  return real(tiles.count) * (real(blocks) * busy + waves * waiting) + 1500 * waves;
}

}  // namespace

int resident_tiles(const CudaTarget& target) { return target.architecture() >= 80 ? 2 : 1; }

LargeTiles choose_large_tiles(const GemmSize& size, bool reduces, const CudaTarget& target) {
  std::vector<LargeTiles> all;
  for (const int64_t rows : {128, 64}) {
    for (const int64_t columns : {128, 96, 64, 32}) {
      LargeTiles tiles{rows, columns};
      if (!lay_out(tiles, size, reduces, target)) continue;
      tiles.cycles = estimated_cycles(tiles, size, target);
      all.push_back(tiles);
    }
  }
  return std::ranges::min(all, {}, &LargeTiles::cycles);
}

}  // namespace surefit::cuda
