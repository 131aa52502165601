// Chooses the steps of a TileProgram that run as machine code. Only work at every point is worth
// that. The rest, and whatever has no instructions, such as an exponential, is interpreted between
// the compiled loops.

#include <algorithm>
#include <map>
#include <set>

#include "backend/cpu/jit/block_builder.h"
#include "backend/cpu/loop_translator.h"
#include "backend/cpu/tile_program.h"
#include "core/dtypes.h"

namespace surefit::cpu {
namespace {

using Action = TileStep::Action;
using Steps = TileProgram::Steps;

class TileCompiler {
 public:
  TileCompiler(const TileProgram::Code& code, const TileLayout& layout, int lanes)
      : given_(code), layout_(layout), lanes_(lanes), readers_(code.registers) {
    facts_.makers.resize(code.registers);
    for (const Steps* steps : given_.lists()) {
      accumulations_ = 0;
      for (const TileStep& step : *steps) classify(step);
    }
  }

  std::optional<TileProgram::Code> compile() {
    TileProgram::Code code = given_;
    for (std::size_t phase = 0; phase < code.phases.size(); ++phase) {
      std::optional<Steps> steps = compile(given_.phases[phase].each_tile);
      if (!steps) return std::nullopt;
      code.phases[phase].each_tile = std::move(*steps);
    }
    const auto is_unused = [&](const TileStep& step) {
      return facts_.streamed.contains(step.out) &&
             std::ranges::all_of(readers_[step.out], [&](const TileStep* reader) {
               return compiled_.contains(reader);
             });
    };
    for (Steps* steps : code.lists()) std::erase_if(*steps, is_unused);
    return code;
  }

 private:
  /// Whether each line of every tile is one run in memory, and the loop can find it.
  bool can_stream(const TileStep& step) {
    if (!jit::can_stream(step.dtype)) return false;
    if (step.action == Action::LoadData || step.action == Action::StoreData) return true;
    const std::array<int, 4>& parts = step.access.parts;
    if (parts[kFull] >= 0 || parts[kPerLine] < 0 || parts[kPerCoord] < 0) return false;
    const Terms& coords = facts_.makers[parts[kPerCoord]]->terms;
    const std::int64_t width = layout_.reduces_across_lines() ? layout_.rows : 0;
    if (!coords.computed.empty() || !coords.of_axis.runs_in_tiles(width)) return false;
    // Two walks are kept for registers and for the region's data.
    if (walks_.size() + 2 < jit::VectorProgram::kMostWalks) walks_.insert(parts[kPerLine]);
    return walks_.contains(parts[kPerLine]);
  }

  bool can_compile(const TileStep& step) {
    switch (step.action) {
      case Action::Operation:
      case Action::Map: return jit::has_instructions(step.op, step.from, step.dtype);
      case Action::Store:
      case Action::StoreData: return can_stream(step);
      case Action::Accumulate:
        return size_of(held_as(step.dtype)) == 4 &&
               2 * ++accumulations_ <= jit::VectorProgram::kMostAccumulators;
      default: return false;
    }
  }

  void classify(const TileStep& step) {
    for (const int reg : step.reads()) readers_[reg].push_back(&step);
    if (step.out >= 0 && step.action != Action::Accumulate) facts_.makers[step.out] = &step;
    if (step.level != kFull) return;
    const bool loads = step.action == Action::Load || step.action == Action::LoadData;
    if (step.action == Action::Repeat || step.action == Action::Replicate ||
        (loads && can_stream(step))) {
      facts_.streamed.insert(step.out);
    } else if (can_compile(step)) {
      compiled_.insert(&step);
    }
  }

  /// Compiled steps get odd turns, and the others even ones. There are as few as can be, and a
  /// compiled step takes the latest that it can, so that few values pass between the loops.
  std::map<const TileStep*, int> take_turns(const Steps& steps) const {
    std::map<const TileStep*, int> turns;
    int last = 1;
    for (const TileStep& step : steps) {
      int turn = 0;
      for (const int reg : step.reads()) {
        const auto maker = turns.find(facts_.makers[reg]);
        if (maker != turns.end()) turn = std::max(turn, maker->second);
      }
      turns[&step] = turn + (turn % 2 == (compiled_.contains(&step) ? 1 : 0) ? 0 : 1);
      if (step.out >= 0) last = std::max(last, turns[&step] | 1);
    }
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
      const bool is_compiled = compiled_.contains(&*step);
      if (!is_compiled && step->out >= 0) continue;
      int& turn = turns[&*step] = is_compiled ? last : last + 1;
      if (step->out < 0 || step->action == Action::Accumulate) continue;
      for (const TileStep* reader : readers_[step->out]) {
        if (turns.contains(reader)) turn = std::min(turn, (turns[reader] - 1) | 1);
      }
    }
    return turns;
  }

  std::optional<Steps> compile(const Steps& steps) const {
    const std::map<const TileStep*, int> turns = take_turns(steps);
    std::map<int, std::vector<const TileStep*>> by_turn;
    for (const TileStep& step : steps) by_turn[turns.at(&step)].push_back(&step);
    Steps result;
    for (const auto& entry : by_turn) {
      const int turn = entry.first;
      std::set<int> wanted;
      const auto is_outside = [&](const TileStep* reader) {
        return !turns.contains(reader) || turns.at(reader) != turn;
      };
      for (const TileStep* step : entry.second) {
        if (turn % 2 == 0) result.push_back(*step);
        if (step->out >= 0 && std::ranges::any_of(readers_[step->out], is_outside))
          wanted.insert(step->out);
      }
      if (turn % 2 == 0) continue;
      std::optional<CompiledLoop> loop =
          translate(entry.second, wanted, facts_, lanes_, layout_.reduces_across_lines());
      if (!loop) return std::nullopt;
      result.push_back({.action = Action::Compiled, .level = kFull, .compiled = std::move(*loop)});
    }
    return result;
  }

  TileProgram::Code given_;
  const TileLayout& layout_;
  int lanes_;
  RegisterFacts facts_;
  std::vector<std::vector<const TileStep*>> readers_;  // By register.
  std::set<const TileStep*> compiled_;
  std::set<int> walks_;  // The Offsets of streamed lines.
  int accumulations_ = 0;
};

}  // namespace

void compile_loops(TileProgram::Code& code, const TileLayout& layout) {
  // Less work would take longer to compile than to interpret, and shorter lines waste most lanes.
  constexpr std::int64_t kLeastPoints = 1024, kShortestLine = 8;
  const std::string_view instructions = instruction_set();
  const int lanes = instructions == "AVX-512" ? 16 : instructions == "AVX2" ? 8 : 0;
  if (lanes == 0 || layout.lines * layout.width < kLeastPoints || layout.width < kShortestLine)
    return;
  if (auto compiled = TileCompiler(code, layout, lanes).compile()) code = std::move(*compiled);
}

}  // namespace surefit::cpu
