#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "compiler/spmd/collectives.h"

namespace surefit {
namespace {

/// A round is what runs between two waits.
struct Timed {
  Kernel kernel;
  std::size_t stage;
  std::size_t round = 0;
  std::size_t depth = 0;  ///< The longest chain of kernels before it in its round.
};

/// Also drops the inputs that only ordered the all-reduces.
std::vector<Timed> into_rounds(Schedule& schedule) {
  std::vector<Timed> kernels;
  std::vector<std::vector<std::size_t>> writers(schedule.slots.size());
  std::vector<std::vector<std::size_t>> readers(schedule.slots.size());
  std::size_t last_start = 0;  // The round of the latest all-reduce.
  for (std::size_t stage = 0; stage < schedule.stages.size(); ++stage) {
    for (Kernel& kernel : schedule.stages[stage]) {
      const bool starts = kernel.op == &kAllReduce;
      if (starts) kernel.inputs.resize(1);
      Timed next{std::move(kernel), stage, starts ? last_start : 0};
      const auto follow = [&](const std::vector<std::size_t>& earlier) {
        for (const std::size_t i : earlier) {
          const Timed& other = kernels[i];
          const std::pair<std::size_t, std::size_t> after =
              other.kernel.op == &kAllReduce ? std::pair(other.round + 1, std::size_t{0})
                                             : std::pair(other.round, other.depth + 1);
          if (after > std::pair(next.round, next.depth)) std::tie(next.round, next.depth) = after;
        }
      };
      for (const int slot : next.kernel.reads()) follow(writers[slot]);
      for (const int slot : next.kernel.writes()) {
        follow(readers[slot]);
        // An update in place changes what an earlier stage wrote, without reading it.
        if (!writers[slot].empty() && kernels[writers[slot][0]].stage < stage)
          follow(writers[slot]);
      }
      for (const int slot : next.kernel.reads()) readers[slot].push_back(kernels.size());
      for (const int slot : next.kernel.writes()) writers[slot].push_back(kernels.size());
      if (starts) last_start = next.round;
      kernels.push_back(std::move(next));
    }
  }
  return kernels;
}

/// Lets a total take the place of its part, if nothing else reads that.
void reduce_in_place(std::vector<Timed>& kernels, std::vector<Slot>& slots) {
  std::vector<int> reads(slots.size());
  for (const Timed& each : kernels)
    Kernel::visit_reads(each.kernel, [&](int slot) { ++reads[slot]; });
  std::vector<int> renamed(slots.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  const auto rename = [&](int& slot) { slot = renamed[slot]; };
  for (Timed& each : kernels) {
    Kernel& kernel = each.kernel;
    if (kernel.op == &kAllReduce && reads[kernel.inputs[0]] == 1 &&
        slots[kernel.inputs[0]].role == Slot::Role::Temporary &&
        slots[kernel.outputs[0]].role == Slot::Role::Temporary) {
      renamed[kernel.outputs[0]] = renamed[kernel.inputs[0]];
      slots[kernel.outputs[0]] = {{{0}}, Slot::Role::Temporary};
    }
    Kernel::visit_reads(kernel, rename);
    Kernel::visit_writes(kernel, rename);
  }
}

}  // namespace

Communicator* communicator_of(const Schedule& schedule) {
  for (const Stage& stage : schedule.stages) {
    if (!stage.empty() && is_collective(stage[0]))
      return stage[0].attrs.as<Collective>().communicator;
  }
  return nullptr;
}

void overlap_collectives(Schedule& schedule) {
  std::vector<Timed> kernels = into_rounds(schedule);
  reduce_in_place(kernels, schedule.slots);
  std::size_t last_start = 0;
  for (const Timed& each : kernels) {
    if (each.kernel.op == &kAllReduce) last_start = each.round;
  }
  // The stages keep their order, but for the updates at the end, which then share a few.
  std::map<std::size_t, std::map<std::size_t, Stage>> rounds;
  for (Timed& each : kernels)
    rounds[each.round][each.round > last_start ? each.depth : each.stage].push_back(
        std::move(each.kernel));

  schedule.stages.clear();
  for (auto& [round, stages] : rounds) {
    Kernel wait{.kind = Kernel::Kind::Native, .op = &kAwait};
    for (auto& [position, stage] : stages) {
      const auto start = std::ranges::find(stage, &kAllReduce, &Kernel::op);  // At most one.
      if (start != stage.end()) {
        wait.attrs = start->attrs;
        wait.inputs.insert(wait.inputs.end(), {start->inputs[0], start->outputs[0]});
        schedule.stages.push_back({*start});
        stage.erase(start);
      }
      if (!stage.empty()) schedule.stages.push_back(std::move(stage));
    }
    if (!wait.inputs.empty()) schedule.stages.push_back({wait});
  }
}

}  // namespace surefit
