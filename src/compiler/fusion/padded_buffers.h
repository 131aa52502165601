#pragma once

// A padded buffer is a padded tensor that has to be in memory, as under a convolution's windows. No
// kernel copies it together: whatever computes its inside stores that in place, and small kernels
// beside it clear the margins.

#include <optional>
#include <vector>

#include "compiler/kernel.h"
#include "ir/graph.h"

namespace surefit {

/// Whether `node` only puts zeros around its operand.
bool can_pad_in_place(const Graph& graph, const Node& node);

/// Where the operand's element `index` lies in the padded buffer, if that can be written as an
/// Index.
std::optional<Index> index_in_padded_buffer(const Graph& graph, const Node& pad,
                                            const Index& index);

/// Kernels that read nothing, and together store each element of the margins once.
std::vector<Kernel> margin_kernels(const Graph& graph, const Node& pad);

/// Has the kernels load the pad's operand from the padded buffer and not store it apart, if all of
/// them can.
void read_from_padded_buffer(const Graph& graph, const Node& pad, std::vector<Kernel>& kernels);

}  // namespace surefit
