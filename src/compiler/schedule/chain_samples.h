#pragma once

// Most kernels treat each sample of the batch by itself. So a thread can take a few samples through
// many kernels while they are in its cache, and wait for the other threads only at the end.

#include <vector>

#include "compiler/kernel.h"
#include "compiler/schedule/kernel_order.h"
#include "ir/graph.h"

namespace surefit {

/// What a back end says of one kernel. Its outer axis is the batch if that is over 1, and otherwise
/// the rows. For a native kernel it is the first axis of its buffers.
struct ChainFit {
  std::int64_t atoms = 1;        ///< The most equal parts into which it can cut its outer axis.
  std::int64_t most_pieces = 1;  ///< With more, what every piece repeats would cost too much.
  double cycles = 0;
  int whole_input = -1;  ///< Of a native kernel: the position of one that every piece reads.
};

/// What `find_sample_chains` asks a back end. Chains change no result, so these answers may depend
/// on the number of threads.
class ChainTarget {
 public:
  virtual ~ChainTarget() = default;
  virtual ChainFit fit_of(const Kernel& kernel) const = 0;
  virtual std::int64_t threads() const = 0;
  /// The tasks that so much work is worth.
  virtual std::int64_t tasks_for(double cycles) const = 0;
};

/// Finds the chains, each in an order in which it can run, and sets their kernels' `pieces`. A
/// piece of a kernel reads, from the earlier kernels of its chain, only what the same piece wrote.
std::vector<std::vector<int>> find_sample_chains(const Graph& graph, std::vector<Kernel>& kernels,
                                                 KernelOrder& order, const ChainTarget& target);

}  // namespace surefit
