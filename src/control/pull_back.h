#pragma once

#include <vector>

#include "ir/subgraph.h"

namespace surefit {

/// Replays `graph` under a tape, and returns the gradients of the arguments that `wanted` lists.
/// `upstreams` has an entry for each result, which may be undefined. A node whose outputs are all
/// in `known`, which goes by value, is not computed again.
Tensors pull_back(const Graph& graph, Tensors arguments, const std::vector<int>& wanted,
                  const Tensors& upstreams, const Tensors& known = {});

/// Where the gradient of a node with subgraphs goes.
struct GradientPaths {
  std::vector<int> carried;  ///< The inputs that a loop must carry a gradient back for.
  std::vector<int> others;   ///< The other inputs that get one.

  explicit GradientPaths(const GradArgs& args);
};

/// The upstream gradients of these outputs, with zeros for those that have none.
Tensors upstreams_of(const GradArgs& args, const std::vector<int>& outputs);

/// A list of `count` tensors, in which `positions` have the `values` and the others are undefined.
Tensors placed_at(const std::vector<int>& positions, const Tensors& values, std::size_t count);

}  // namespace surefit
