#pragma once

#include <vector>

#include "compiler/kernel.h"
#include "compiler/target.h"
#include "ir/graph.h"

namespace surefit {

struct FusionOptions {
  bool loops = true;        ///< Element-wise chains, views, and the reductions over them.
  bool products = true;     ///< Work before and after a matrix product.
  bool recomputing = true;  ///< Fewer large values are stored, and more computed twice.
  bool frames = true;       ///< See frames.h.
};

/// Where each value of a graph is computed.
struct ValuePlacement {
  std::vector<bool> is_inlined;  ///< Again wherever it is used, and never stored.
  std::vector<bool> is_pinned;   ///< Must be in memory, whoever else uses it.
  std::vector<bool> is_alone;    ///< By a kernel that nothing is fused into.
  std::vector<bool> is_frame;    ///< Its inside is stored in place. See frames.h.
};

/// The first half of fusion: which values need no kernel of their own.
ValuePlacement place_values(const Graph& graph, const Target& target, const FusionOptions& options);

/// Changes `placement`, which gave `kernels`, so that less passes between them through memory. Says
/// whether it did.
bool recompute(const Graph& graph, const Target& target, const std::vector<Kernel>& kernels,
               ValuePlacement& placement);

/// Covers the graph with kernels, in no particular order but that a frame's margins come after its
/// inside. Buffers are numbered as its values.
std::vector<Kernel> fuse(const Graph& graph, const Target& target, const FusionOptions& options);

}  // namespace surefit
