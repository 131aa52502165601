#pragma once

#include <vector>

#include "compiler/kernel.h"
#include "compiler/target.h"
#include "ir/graph.h"

namespace surefit {

struct FusionOptions {
  /// Fuses element-wise operations, views, and the reductions over them.
  bool loops = true;
  bool matmuls = true;         ///< Fuses work into a matmul's operands and its epilogue.
  bool recomputing = true;     ///< Fewer large values are stored, and more computed twice.
  bool padded_buffers = true;  ///< See padded_buffers.h.
};

/// Which values of a graph are stored in memory. Each list has an entry for every value.
struct Materialization {
  std::vector<bool> is_inlined;         ///< Never stored, and computed wherever it is used.
  std::vector<bool> is_pinned;          ///< Must be in memory, whoever else uses it.
  std::vector<bool> is_alone;           ///< Computed by a kernel that nothing is fused into.
  std::vector<bool> is_padded_buffer;   ///< Its inside is stored in place. See padded_buffers.h.
  std::vector<bool> is_in_large_tiles;  ///< A matmul whose epilogue may reduce over its rows.
};

/// The first half of fusion. It chooses the values to inline, which need no kernel of their own.
Materialization choose_materialization(const Graph& graph, const Target& target,
                                       const FusionOptions& options);

/// Changes `materialization`, from which `kernels` were made, so that fewer bytes pass between them
/// through memory. Returns whether it changed anything.
bool recompute(const Graph& graph, const Target& target, const std::vector<Kernel>& kernels,
               Materialization& materialization);

/// Covers the graph with kernels, whose buffers are numbered as the graph's values. Their order is
/// arbitrary, except that a padded buffer's margins come after its inside.
std::vector<Kernel> fuse(const Graph& graph, const Target& target, const FusionOptions& options);

/// Whether it takes about one instruction.
bool is_quick(ScalarOp op);

}  // namespace surefit
