#pragma once

#include <vector>

#include "compiler/kernel.h"
#include "compiler/target.h"
#include "ir/graph.h"

namespace surefit {

struct FusionOptions {
  bool loops = true;           ///< Element-wise chains, views, and the reductions over them.
  bool matmuls = true;         ///< Work before and after a matmul.
  bool recomputing = true;     ///< Fewer large values are stored, and more computed twice.
  bool padded_buffers = true;  ///< See padded_buffers.h.
};

/// Where each value of a graph is computed.
struct Materialization {
  std::vector<bool> is_inlined;        ///< Again wherever it is used, and never stored.
  std::vector<bool> is_pinned;         ///< Must be in memory, whoever else uses it.
  std::vector<bool> is_alone;          ///< By a kernel that nothing is fused into.
  std::vector<bool> is_padded_buffer;  ///< Its inside is stored in place. See padded_buffers.h.
};

/// The first half of fusion: which values need no kernel of their own.
Materialization choose_materialization(const Graph& graph, const Target& target,
                                       const FusionOptions& options);

/// Changes `materialization`, which gave `kernels`, so that less passes between them through
/// memory. Says whether it did.
bool recompute(const Graph& graph, const Target& target, const std::vector<Kernel>& kernels,
               Materialization& materialization);

/// Covers the graph with kernels, in no particular order but that a padded buffer's margins come
/// after its inside. Buffers are numbered as its values.
std::vector<Kernel> fuse(const Graph& graph, const Target& target, const FusionOptions& options);

}  // namespace surefit
