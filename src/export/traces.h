#pragma once

// A trace has fixed shapes, but an exported model takes any batch size and length. So the function
// is traced several times, with other sizes for those axes. The traces must have the same
// operations, and each number in which they differ is then worked out from the inputs' shapes.

#include <string>
#include <vector>

#include "ir/subgraph.h"
#include "ir/trace.h"

namespace surefit::exporting {

/// The value of one size in each of the traces.
using Size = Ints;
using Sizes = std::vector<Size>;
/// The same graph from each of the traces.
using Graphs = std::vector<const Graph*>;

/// The axes of `inputs` that are kAnySize vary. Each graph has only what its results need. Throws
/// InputError, naming the layer, if the function works at no sizes, or differently at different
/// ones, or keeps state between calls.
std::vector<Graph> trace_at_many_sizes(const TensorFunction& function, const Types& inputs);

/// Throws likewise unless the graphs differ only in sizes and constants.
void require_same_operations(const Graphs& graphs);

/// The subgraph of number `index` of each node.
std::vector<Subgraph> subgraph_of_each(const std::vector<const Node*>& nodes, std::size_t index);
Graphs graphs_in(const std::vector<Subgraph>& subgraphs);
Graphs graphs_in(const std::vector<Graph>& graphs);

/// Throws InputError. `reason` goes on from "its operation NAME".
[[noreturn]] void refuse_node(const Node& node, std::string_view reason);

}  // namespace surefit::exporting
