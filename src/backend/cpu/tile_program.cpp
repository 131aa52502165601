#include "backend/cpu/tile_program.h"

#include <algorithm>
#include <numeric>

namespace surefit::cpu {
namespace {

// The lines of a tile, if no register has an element for each of its points.
constexpr std::int64_t kTallLines = 64 * kReducedLines;

void run_steps(const TileProgram::Steps& steps, Frame& frame) {
  for (const TileStep& step : steps) step.run(frame);
}

Range first_piece(const Range& range, std::int64_t size) {
  return {range.begin, std::min(range.end, range.begin + size)};
}

}  // namespace

std::int64_t lines_in_a_tile(std::int64_t width) {
  const std::int64_t most = std::max<std::int64_t>(kTilePoints / width, 1);
  const std::int64_t for_whole_strips = kStrip / std::gcd(width, kStrip);
  return most < for_whole_strips ? most : most - most % for_whole_strips;
}

std::vector<TileProgram::Steps*> TileProgram::Code::lists() {
  std::vector<Steps*> all{&for_region};
  for (Phase& phase : phases) all.insert(all.end(), {&phase.once, &phase.each_tile});
  return all;
}

TileProgram::TileProgram(const Program& program, const TileLayout& layout)
    : layout_(layout), code_(assemble(program, layout)) {
  compile_loops(code_, layout_);
  form_strip_loops(code_, layout_);
  allocate_storage(code_);
  const auto uses_tiles = [](const TileStep& step) {
    return step.action == TileStep::Action::Compiled ? step.compiled.uses_tiles
                                                     : step.level == kFull;
  };
  has_tall_tiles_ = !layout_.reduces_along_lines() &&
                    std::ranges::none_of(code_.lists(), [&](const Steps* steps) {
                      return std::ranges::any_of(*steps, uses_tiles);
                    });
}

void TileProgram::run(const Region& region, const Bindings& bindings) const {
  thread_local Scratch storage;
  thread_local Scratch registers;
  const bool along = layout_.reduces_along_lines();
  const std::int64_t width = layout_.rows == 0 ? std::min(region.minor.size(), kTilePoints)
                             : along           ? layout_.columns
                                               : layout_.rows;
  const std::int64_t lines = has_tall_tiles_     ? kTallLines
                             : layout_.rows == 0 ? lines_in_a_tile(width)
                             : along             ? layout_.rows
                                                 : layout_.columns;
  // Steps that serve many tiles run on the first, which is the largest.
  Frame frame{.bindings = bindings,
              .region = region,
              .major = first_piece(region.major, lines),
              .minor = first_piece(region.minor, width),
              .storage = storage.reserve<std::byte>(static_cast<std::int64_t>(code_.storage)),
              .registers = registers.reserve<const void*>(code_.registers)};
  run_steps(code_.for_region, frame);
  Range& block = along ? frame.major : frame.minor;
  Range& tile = along ? frame.minor : frame.major;
  const Range first_tile = tile;
  for_pieces(along ? region.major : region.minor, block.size(), [&](const Range& piece) {
    block = piece;
    for (const Phase& phase : code_.phases) {
      tile = first_tile;
      run_steps(phase.once, frame);
      if (phase.each_tile.empty()) continue;
      for_pieces(along ? region.minor : region.major, first_tile.size(), [&](const Range& part) {
        tile = part;
        run_steps(phase.each_tile, frame);
      });
    }
  });
}

double TileProgram::cycles_per_point() const {
  using enum TileStep::Action;
  const auto cycles_of = [](const TileStep& step) {
    if (step.action == Compiled) return step.compiled.cycles_per_point;
    if (step.action == StripLoop)
      return 0.12 * static_cast<double>(step.strip_loop.strip_ops.size());
    return step.action == Permutation                        ? 150
           : step.action == RandomBits || step.action == Map ? 2
                                                             : 0.3;
  };
  double cycles = 0;
  for (const Phase& phase : code_.phases) {
    for (const TileStep& step : phase.each_tile)
      cycles += cycles_of(step) / (step.level == kFull ? 1 : 8);
    // In a kernel of one line, these are all the work.
    for (const TileStep& step : phase.once) {
      if (step.level == kPerCoord && layout_.lines > 0)
        cycles += cycles_of(step) / static_cast<double>(layout_.lines);
    }
  }
  return cycles;
}

}  // namespace surefit::cpu
