#pragma once

// Parts of a step's forward pass, computed on the CPU with the present weights. No variable is
// assigned, so the run's numbers stay as they are.

#include <cstdint>
#include <map>
#include <vector>

#include "ir/graph.h"
#include "train/step_function.h"

namespace surefit::guards {

class Forward {
 public:
  /// `graph` must outlive this.
  Forward(const Graph& graph, std::vector<ValueId> wanted);

  /// How many batches can be computed in a few hundredths of a second. It may be none.
  std::int64_t affordable_batches() const;
  /// A batch of rows from all over the data, which differs with `number`. Empty if the rows do not
  /// have the step's shapes.
  Tensors batch_of(const Rows& rows, std::int64_t number) const;
  /// The wanted values. Those in `replaced` are taken as given, in any shape of the right size.
  /// Empty if the CPU cannot compute them, as with an operation of the user's that has only a GPU
  /// kernel.
  Tensors operator()(const Tensors& batch, const std::map<ValueId, Tensor>& replaced = {}) const;

 private:
  Tensors compute(const Tensors& batch, const std::map<ValueId, Tensor>& replaced) const;

  const Graph& graph_;
  std::vector<ValueId> wanted_;
  std::vector<const Node*> nodes_;  ///< Those that the wanted values need, in order.
};

}  // namespace surefit::guards
