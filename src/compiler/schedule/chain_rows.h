#pragma once

// Between its first layer and its weights' gradients, a small network treats each row of the batch
// by itself. A device can take some rows through all of that without waiting for the other rows.

#include <set>
#include <vector>

#include "compiler/kernel.h"
#include "ir/graph.h"

namespace surefit {

/// Finds the chains: lists of two or more kernels, each of which reads only its own rows from the
/// earlier ones. All else that they read is ready before the first starts. `after` has the kernels
/// that each kernel waits for, and `levels` has the earliest stage of each.
std::vector<std::vector<int>> find_chains(const Graph& graph, const std::vector<Kernel>& kernels,
                                          const std::vector<std::set<int>>& after,
                                          const std::vector<int>& levels, const Target& target);

}  // namespace surefit
