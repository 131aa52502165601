#pragma once

// The SPMD passes, which derive one device's part of a step from the step for the whole batch. They
// run on any graph that has `kBatchRows`, and cannot be switched off.

#include <span>

#include "compiler/schedule/schedule.h"
#include "ir/graph.h"
#include "ops/collective.h"

namespace surefit {

/// The communicator that the graph's batch is shared over, or null.
Communicator* communicator_of(const Graph& graph);
/// The communicator of the schedule's collectives, or null.
Communicator* communicator_of(const Schedule& schedule);

/// Makes the graph compute only this device's rows of the batch, and adds an all-reduce wherever it
/// sums over them. Results and variables come out whole, as they would on one device. The graph
/// must be expanded.
Graph split_batch(const Graph& graph);

/// Packs small all-reduces that do not depend on one another into one bucket. It also makes each
/// all-reduce depend on the one before, so that every device starts them in the same order.
Graph fill_buckets(const Graph& graph);

/// Puts off whatever needs a total until all other work is done, and waits only then. Each
/// all-reduce and each wait becomes a stage of its own. It comes before the memory is planned.
void overlap_collectives(Schedule& schedule);

inline bool is_collective(const Kernel& kernel) {
  return kernel.op == &kAllReduce || kernel.op == &kAwait;
}

/// Runs an all-reduce or a wait, in the same way on every back end.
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
