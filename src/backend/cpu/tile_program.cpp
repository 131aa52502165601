#include "backend/cpu/tile_program.h"

#include <algorithm>

namespace surefit::cpu {
namespace {

void run_steps(const std::vector<TileStep>& steps, Frame& frame) {
  for (const TileStep& step : steps) step.run(frame);
}

}  // namespace

void TileProgram::run(const Region& region, const Bindings& bindings) const {
  thread_local Scratch storage;
  thread_local Scratch registers;
  Frame frame{.bindings = bindings,
              .region = region,
              .storage = storage.reserve<std::byte>(static_cast<std::int64_t>(storage_)),
              .registers = registers.reserve<const void*>(registers_)};
  run_steps(uniform_, frame);
  if (layout_.rows > 0) return run_reduction(frame);

  const std::int64_t width = std::min(region.minor.size(), kTilePoints);
  for_pieces(region.major, kTilePoints / width, [&](const Range& major) {
    frame.major = major;
    for_pieces(region.minor, width, [&](const Range& minor) {
      frame.minor = minor;
      run_steps(phases_[0].each_tile, frame);
    });
  });
}

void TileProgram::run_reduction(Frame& frame) const {
  const bool rows_are_lines = layout_.major == kRow;
  const Region& region = frame.region;
  for_pieces(rows_are_lines ? region.major : region.minor, layout_.rows, [&](const Range& rows) {
    (rows_are_lines ? frame.major : frame.minor) = rows;
    for (const Phase& phase : phases_) {
      run_steps(phase.once, frame);
      if (phase.each_tile.empty()) continue;
      for_pieces(rows_are_lines ? region.minor : region.major, layout_.columns,
                 [&](const Range& columns) {
                   (rows_are_lines ? frame.minor : frame.major) = columns;
                   run_steps(phase.each_tile, frame);
                 });
    }
  });
}

double TileProgram::cycles_per_point() const {
  double cycles = 0;
  for (const Phase& phase : phases_) {
    for (const TileStep& step : phase.each_tile) {
      const bool draws = step.action == TileStep::Action::RandomBits;
      cycles += step.action == TileStep::Action::Permutation ? 150
                : draws                                      ? 2
                : step.level == kFull                        ? 0.4
                                                             : 0.1;
    }
  }
  return cycles;
}

}  // namespace surefit::cpu
