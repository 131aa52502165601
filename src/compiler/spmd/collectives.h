#pragma once

// The passes that make one device's part of a step out of the step for a whole batch. They are
// for a graph that has `kBatchRows`, and cannot be switched off.

#include <span>

#include "compiler/schedule/schedule.h"
#include "ir/graph.h"
#include "ops/collective.h"

namespace surefit {

/// The communicator that the graph's batch is shared over, or null.
Communicator* communicator_of(const Graph& graph);
/// The communicator that the schedule communicates over, or null.
Communicator* communicator_of(const Schedule& schedule);

/// Computes only this device's rows of every value that has the batch's, and adds an all-reduce
/// wherever the graph sums over them. Results and variables come out whole, and as they would on
/// one device. The graph must be expanded.
Graph split_batch(const Graph& graph);

/// Packs small all-reduces that do not depend on one another into one, and chains them all, so
/// that every device starts them in the same order however it fuses the rest.
Graph fill_buckets(const Graph& graph);

/// Puts off whatever needs a total until all other work is done, and waits only then. Each
/// all-reduce and each wait becomes a stage of its own. It comes before the memory is planned.
void overlap_collectives(Schedule& schedule);

inline bool is_collective(const Kernel& kernel) {
  return kernel.op == &kAllReduce || kernel.op == &kAwait;
}

/// Such a kernel, as any back end runs it.
class CollectiveCall {
 public:
  explicit CollectiveCall(const Kernel& kernel)
      : how_(kernel.attrs.as<Collective>()),
        part_(kernel.inputs[0]),
        total_(kernel.op == &kAwait ? -1 : kernel.outputs[0]) {}

  void operator()(std::span<void* const> addresses) const {
    if (total_ < 0) return how_.communicator->wait();
    how_.communicator->start(addresses[part_], addresses[total_], how_.type, how_.op);
  }

 private:
  Collective how_;
  int part_;
  int total_;
};

}  // namespace surefit
