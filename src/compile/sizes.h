#pragma once

#include "compile/graph.h"
#include "compile/target.h"

namespace surefit {

ProductSize product_size(const Graph& graph, const Node& product);
ReductionSize reduction_size(const Graph& graph, const Node& reduction);

}  // namespace surefit
