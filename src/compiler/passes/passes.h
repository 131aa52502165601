#pragma once

// The passes from graph to graph, each in a file of its own. They take the graph by value, so that
// one which finds nothing to do can give it back without a copy.

#include <optional>

#include "compiler/target.h"
#include "ir/graph.h"

namespace surefit {

/// Replaces composite operations by their parts, and removes work on empty tensors. Kernels rely
/// on both, so this pass cannot be switched off.
Graph expand(Graph graph, const Target& target);

/// Turns scans and calls into loops that a schedule can run, and light branches into selects. Like
/// `expand`, it cannot be switched off.
Graph lower_control(Graph graph, const Target& target);

/// Computes now what depends only on small constants.
Graph fold_constants(Graph graph);
/// Runs a graph without arguments on the CPU, for `fold_constants`. The runtime defines it.
Tensors run_constant_graph(Graph graph);

/// Applies identities such as x * 1 = x, and moves broadcasts after the arithmetic on them.
Graph simplify(Graph graph);

/// Turns a sum of many tensors that are padded along one axis into their concatenation.
Graph join_pads(Graph graph);

/// Turns a stored tensor plus the scaled gradient of a gather into a scatter in place.
Graph sparse_updates(Graph graph, const Target& target);

/// Makes the pointwise update of a large table, from the gradient of a gather, touch only the rows
/// that are gathered. The graph then gains variables, and is right only if the graph that this
/// returns follows it. See compiler/deferral.h.
std::optional<Graph> defer_updates(Graph& graph);

/// Has whatever needs all of a large gather's gradient look its rows up, so that it is not stored.
Graph look_up_gradients(Graph graph);

/// Makes one matmul of those that compute attention's queries, keys and values from one input, and
/// one for each of its two gradients, if they are large.
Graph join_projections(Graph graph, bool at_any_size = false);

/// Computes equal expressions once.
Graph merge_common(Graph graph);

/// Removes what no result and no variable depends on.
Graph drop_dead(Graph graph);

/// Takes matmuls from the vendor's library where an epilogue of their own saves more time.
Graph fuse_epilogues(Graph graph, const Target& target);

/// Cuts long sums with few results into partial sums, which can run side by side.
Graph split_sums(Graph graph, const Target& target);

}  // namespace surefit
