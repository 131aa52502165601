#pragma once

// Between its first layer and its weights' gradients, a small network treats each row of the batch
// by itself. A device can take some rows through all of that without waiting for the other rows.

#include <set>
#include <vector>

#include "compiler/kernel.h"
#include "ir/graph.h"

namespace surefit {

/// Lists of two or more kernels, in which each reads of those before it only its own rows.
/// Whatever else they read is ready before the first. `after` has the kernels that each one waits
/// for, and `levels` the earliest stage of each.
std::vector<std::vector<int>> find_chains(const Graph& graph, const std::vector<Kernel>& kernels,
                                          const std::vector<std::set<int>>& after,
                                          const std::vector<int>& levels, const Target& target);

}  // namespace surefit
