#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "compiler/fusion/fuse.h"
#include "compiler/kernel.h"
#include "ir/graph.h"

namespace surefit {

/// Whether `members`, which are in the graph's order, fit one set of axes. `lower` asks this too,
/// but it is far quicker than the rest.
bool share_axes(const Graph& graph, const std::vector<ValueId>& members,
                const Materialization& materialization);

/// Writes one kernel that computes and stores all of `members`, but not the operands of its GEMM.
/// Other values are computed where they are used if `materialization` inlines them, and loaded if
/// not. Buffers are numbered as the graph's values.
///
/// Empty if the members cannot share a kernel: they do not fit one set of axes, one needs an
/// element of another that a different thread would compute, or the body would be too long.
std::optional<Kernel> lower(const Graph& graph, const std::vector<ValueId>& members,
                            const Materialization& materialization,
                            int most_instructions = std::numeric_limits<int>::max());

/// The rest of a GEMM: a kernel with its extents and its operands, and an empty epilogue. They are
/// the same whatever is fused into the epilogue, unless that reduces `reduced_parts` of the rows.
Kernel lower_operands(const Graph& graph, const Node& product,
                      const Materialization& materialization, std::int64_t reduced_parts = 0);

}  // namespace surefit
