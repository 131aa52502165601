#pragma once

// A frame is a padded tensor that has to be in memory, as under a convolution's windows. No kernel
// copies it together: whatever computes its inside stores that in place, and small kernels beside
// it clear the margins.

#include <optional>
#include <vector>

#include "compiler/kernel.h"
#include "ir/graph.h"

namespace surefit {

/// Whether `node` only puts zeros around its operand.
bool can_frame(const Graph& graph, const Node& node);

/// Where the operand's element `index` lies in the frame, if that can be written as an Index.
std::optional<Index> place_in_frame(const Graph& graph, const Node& pad, const Index& index);

/// Kernels that read nothing, and together store each element of the margins once.
std::vector<Kernel> margin_kernels(const Graph& graph, const Node& pad);

/// Has the kernels load the pad's operand from the frame and not store it apart, if all of them
/// can.
void read_from_frame(const Graph& graph, const Node& pad, std::vector<Kernel>& kernels);

}  // namespace surefit
