#include <algorithm>

#include "compiler/schedule/arena.h"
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
  int chain = -1;        // The chain of samples that alone uses it.
  bool is_read = false;
};

/// A region's stages run again or out of turn, so what crosses its border lives through all of it.
void extend_over_regions(std::vector<Life>& lives, const std::vector<Region>& regions,
                         const std::vector<std::size_t>& times) {
  struct Span {
    std::size_t first, end;
    int outer;
  };
  std::vector<Span> spans;
  std::vector<int> innermost(times.back() + 1, -1);  // By time.
  for_each_region(regions, [&](const Region& region) {
    const std::size_t first = times[region.stages().begin];
    const Span span{first, times[region.stages().end], innermost[first]};
    for (std::size_t time = first; time < span.end; ++time)
      innermost[time] = static_cast<int>(spans.size());
    spans.push_back(span);
  });
  for (Life& life : lives) {
    for (int i = innermost[life.first]; i >= 0 && spans[i].end <= life.last; i = spans[i].outer)
      life.first = spans[i].first;
    for (int i = innermost[life.last]; i >= 0 && spans[i].first > life.first; i = spans[i].outer)
      life.last = spans[i].end - 1;
  }
}

std::vector<Life> lives_of_temporaries(Schedule& schedule, bool makes_locals) {
  // The time of each stage, and of the end. The stages of a chain overlap, and so have one time.
  std::vector<std::size_t> times;
  for (const Stage& stage : schedule.stages)
    times.push_back(times.empty() ? 0 : times.back() + (continues_chains(stage) ? 0 : 1));
  times.push_back(times.empty() ? 0 : times.back() + 1);

  std::vector<Life> lives(schedule.slots.size());
  const auto use = [&](int buffer, std::size_t time, const Kernel* kernel, bool reads) {
    Slot& slot = schedule.slots[buffer];
    Life& life = lives[buffer];
    if (slot.role != Slot::Role::Temporary) return;
    const int chain = kernel != nullptr && kernel->pieces.count > 0 ? kernel->chain : -1;
    if (life.slot == nullptr) {
      const auto bytes = round_up(static_cast<std::int64_t>(slot.type.bytes()), kAlignment);
      life = {&slot, static_cast<std::size_t>(bytes), time, time, chain};
    }
    if (chain != life.chain || time != life.first) life.chain = -1;
    life.is_read = life.is_read || reads;
    life.last = std::max(life.last, time);
  };
  for (std::size_t stage = 0; stage < schedule.stages.size(); ++stage) {
    for (const Kernel& kernel : schedule.stages[stage]) {
      Kernel::visit_reads(kernel, [&](int buffer) { use(buffer, times[stage], &kernel, true); });
      Kernel::visit_writes(kernel, [&](int buffer) { use(buffer, times[stage], &kernel, false); });
    }
  }
  for_each_region(schedule.regions, [&](const Region& region) {
    if (region.selector >= 0) use(region.selector, times[region.stages().begin], nullptr, true);
  });
  for (const Life& life : lives) {
    if (makes_locals && life.chain >= 0 && life.is_read) life.slot->role = Slot::Role::Local;
  }
  std::erase_if(lives, [](const Life& life) {
    return life.slot == nullptr || life.slot->role == Slot::Role::Local;
  });
  extend_over_regions(lives, schedule.regions, times);
  return lives;
}

}  // namespace

void plan_memory(Schedule& schedule, bool share) {
  std::vector<Life> lives = lives_of_temporaries(schedule, share);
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
  Arena arena(schedule.stages.size() + 1);
  std::size_t total = 0;
  for (const Life& life : lives) {
    life.slot->index = 0;
    life.slot->offset = arena.place(life.bytes, life.first, life.last);
    total = std::max(total, life.slot->offset + life.bytes);
  }
  if (!lives.empty()) schedule.blocks.push_back(total);
}

}  // namespace surefit
