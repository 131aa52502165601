#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compiler/fusion/fuse.h"
#include "compiler/kernel.h"
#include "ir/graph.h"

namespace surefit {

/// Writes one kernel that computes all of `members`, which are in the graph's order, and stores
/// those for which `is_stored` holds. Other values are computed where they are used if
/// `materialization` inlines them, and loaded if not. Buffers are numbered as the graph's values.
///
/// Empty if the members cannot share a kernel: they do not fit one set of axes, or one needs an
/// element of another that a different thread would compute.
std::optional<Kernel> lower(const Graph& graph, const std::vector<ValueId>& members,
                            const Materialization& materialization,
                            const std::function<bool(ValueId)>& is_stored);

}  // namespace surefit
