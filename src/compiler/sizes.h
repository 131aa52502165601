#pragma once

#include "compiler/target.h"
#include "ir/graph.h"

namespace surefit {

/// Whether `node` is a view of windows that share elements, as opposed to a broadcast.
bool overlaps(const Graph& graph, const Node& node);

GemmSize gemm_size(const Graph& graph, const Node& product);
ReductionSize reduction_size(const Graph& graph, const Node& reduction);

}  // namespace surefit
