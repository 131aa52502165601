#pragma once

// A padded buffer holds a padded tensor that has to be in memory, such as the input of a
// convolution. No kernel copies the tensor into it: the kernel that computes the inside stores it
// there directly, and small kernels beside that one clear the margins.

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

/// Makes the kernels load the pad's operand from the padded buffer, so that it need not be stored a
/// second time. It does nothing unless all of them can.
void read_from_padded_buffer(const Graph& graph, const Node& pad, std::vector<Kernel>& kernels);

}  // namespace surefit
