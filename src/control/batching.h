#pragma once

#include <vector>

#include "ir/graph.h"

namespace surefit {

/// The output of a node of `graph` for `length` rows at once, stacked along a new first axis. The
/// inputs that `is_stacked` marks have such an axis too, and the others serve every row. The result
/// is undefined if there is no rule for the operation.
Tensor batched(const Graph& graph, const Node& node, Tensors inputs,
               const std::vector<bool>& is_stacked, std::int64_t length);

}  // namespace surefit
