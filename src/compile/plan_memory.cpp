#include <algorithm>

#include "compile/schedule.h"

namespace surefit {
namespace {

// What cuBLASLt assumes of a pointer; also whole cache lines.
constexpr std::int64_t kAlignment = 256;

struct Life {
  Slot* slot = nullptr;
  std::size_t bytes = 0;
  std::size_t first = 0;
  std::size_t last = 0;  // Waves, inclusive.
};

std::vector<Life> lives_of_temporaries(Schedule& schedule) {
  std::vector<Life> lives(schedule.slots.size());
  std::size_t wave = 0;
  for (const Wave& kernels : schedule.waves) {
    if (!continues_chains(kernels)) ++wave;
    const auto use = [&](int buffer) {
      Slot& slot = schedule.slots[buffer];
      Life& life = lives[buffer];
      if (slot.role != Slot::Role::Temporary) return;
      if (life.slot == nullptr) {
        life = {&slot,
                static_cast<std::size_t>(
                    round_up(static_cast<std::int64_t>(slot.type.bytes()), kAlignment)),
                wave};
      }
      life.last = wave;
    };
    for (const Kernel& kernel : kernels) {
      Kernel::visit_reads(kernel, use);
      Kernel::visit_writes(kernel, use);
    }
  }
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
