#include <algorithm>

#include "compiler/schedule/regions.h"
#include "compiler/schedule/schedule.h"

namespace surefit {
namespace {

// What cuBLASLt assumes of a pointer; also whole cache lines.
constexpr std::int64_t kAlignment = 256;

struct Life {
  Slot* slot = nullptr;
  std::size_t bytes = 0;
  std::size_t first = 0;
  std::size_t last = 0;  // Stages, inclusive.
};

std::vector<Life> lives_of_temporaries(Schedule& schedule) {
  // The time of each stage, and of the end. The stages of a chain overlap, and so have one time.
  std::vector<std::size_t> times;
  for (const Stage& stage : schedule.stages)
    times.push_back(times.empty() ? 0 : times.back() + (continues_chains(stage) ? 0 : 1));
  times.push_back(times.empty() ? 0 : times.back() + 1);

  std::vector<Life> lives(schedule.slots.size());
  const auto use = [&](int buffer, std::size_t time) {
    Slot& slot = schedule.slots[buffer];
    Life& life = lives[buffer];
    if (slot.role != Slot::Role::Temporary) return;
    if (life.slot == nullptr) {
      const auto bytes = round_up(static_cast<std::int64_t>(slot.type.bytes()), kAlignment);
      life = {&slot, static_cast<std::size_t>(bytes), time};
    }
    life.last = std::max(life.last, time);
  };
  for (std::size_t stage = 0; stage < schedule.stages.size(); ++stage) {
    for (const Kernel& kernel : schedule.stages[stage]) {
      Kernel::visit_reads(kernel, [&](int buffer) { use(buffer, times[stage]); });
      Kernel::visit_writes(kernel, [&](int buffer) { use(buffer, times[stage]); });
    }
  }
  // A region's stages run again or out of turn, so what crosses its border lives through all of it.
  for_each_region(schedule.regions, [&](const Region& region) {
    const std::size_t first = times[region.stages().begin];
    const std::size_t end = times[region.stages().end];
    if (region.selector >= 0) use(region.selector, first);
    for (Life& life : lives) {
      const bool is_inside = life.first >= first && life.last < end;
      if (life.slot == nullptr || is_inside || life.last < first || life.first >= end) continue;
      life.first = std::min(life.first, first);
      life.last = std::max(life.last, end - 1);
    }
  });
  std::erase_if(lives, [](const Life& life) { return life.slot == nullptr; });
  return lives;
}

}  // namespace

void plan_memory(Schedule& schedule, bool share) {
  std::vector<Life> lives = lives_of_temporaries(schedule);
  if (!share) {
    // Exact sizes, so that memory checkers see every overrun.
    for (const Life& life : lives) {
      life.slot->index = static_cast<int>(schedule.blocks.size());
      schedule.blocks.push_back(life.slot->type.bytes());
    }
    return;
  }

  // The largest first, each in the lowest gap between those that are live at the same time.
  std::stable_sort(lives.begin(), lives.end(),
                   [](const Life& a, const Life& b) { return a.bytes > b.bytes; });
  std::vector<Life> placed;  // By offset.
  std::size_t total = 0;
  for (const Life& life : lives) {
    std::size_t offset = 0;
    for (const Life& other : placed) {
      if (other.last < life.first || life.last < other.first) continue;
      if (offset + life.bytes <= other.slot->offset) break;
      offset = std::max(offset, other.slot->offset + other.bytes);
    }
    life.slot->index = 0;
    life.slot->offset = offset;
    total = std::max(total, offset + life.bytes);
    placed.insert(std::find_if(placed.begin(), placed.end(),
                               [&](const Life& other) { return other.slot->offset > offset; }),
                  life);
  }
  if (!lives.empty()) schedule.blocks.push_back(total);
}

}  // namespace surefit
