// Gives a TileProgram's registers their places in a frame.

#include <algorithm>

#include "backend/cpu/tile_program.h"

namespace surefit::cpu {
namespace {

// Room for Offsets or a tile of int64, and its padding. Not a multiple of 4 KiB, which would put
// the same element of every register in one set of the cache.
constexpr std::size_t kTileBytes = (kTilePoints + 2 * kPadding) * 8 + 64 + kStrip * 4;
constexpr std::size_t kStripBytes = kStrip * 4;

std::vector<int> registers_read(const TileStep& step) {
  if (step.action != TileStep::Action::StripLoop) return step.reads();
  std::vector<int> read;
  for (const StripLoop::Port& port : step.strip_loop.ports) {
    if (!port.is_written) read.push_back(port.reg);
  }
  return read;
}

}  // namespace

void allocate_storage(TileProgram::Code& code) {
  std::vector<const TileStep*> last_reader(code.registers);
  const std::vector<TileProgram::Steps*> lists = code.lists();
  for (const TileProgram::Steps* steps : lists) {
    for (const TileStep& step : *steps) {
      for (const int reg : registers_read(step)) last_reader[reg] = &step;
    }
  }

  // Registers that change from tile to tile share storage once their last reader has run.
  std::vector<std::size_t> offsets(code.registers);
  std::vector<bool> is_shared(code.registers);
  std::vector<std::size_t> free;
  const auto grow = [&](std::size_t bytes) { return (code.storage += bytes) - bytes; };
  for (TileProgram::Steps* steps : lists) {
    const bool for_each_tile = std::ranges::any_of(
        code.phases, [&](const TileProgram::Phase& phase) { return &phase.each_tile == steps; });
    for (TileStep& step : *steps) {
      const auto coord = [&](int reg) {
        is_shared[reg] = for_each_tile;
        if (!for_each_tile || free.empty()) {
          offsets[reg] = grow(step.level == kUniform ? kStripBytes : kTileBytes);
        } else {
          offsets[reg] = free.back();
          free.pop_back();
        }
      };
      if (step.out >= 0 && step.action != TileStep::Action::Accumulate) coord(step.out);
      if (step.out >= 0) step.storage = offsets[step.out];
      for (CompiledLoop::Output& output : step.compiled.outputs) {
        coord(output.reg);
        output.storage = offsets[output.reg];
      }
      for (StripLoop::Port& port : step.strip_loop.inner) port.storage = grow(kStripBytes);
      for (StripLoop::Port& port : step.strip_loop.ports) {
        if (port.is_written) coord(port.reg);
        port.storage = offsets[port.reg];
      }
      for (const int reg : registers_read(step)) {
        if (!is_shared[reg] || last_reader[reg] != &step) continue;
        last_reader[reg] = nullptr;
        free.push_back(offsets[reg]);
      }
    }
  }
}

}  // namespace surefit::cpu
