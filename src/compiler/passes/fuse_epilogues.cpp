// A vendor's library multiplies faster than a back end's own large tiles, but nothing can be fused
// into it. Where K is short, the pass over the result that an epilogue saves outweighs that.

#include <algorithm>

#include "compiler/passes/passes.h"
#include "compiler/sizes.h"
#include "ir/rewrite.h"
#include "ops/records.h"

namespace surefit {
namespace {

/// What is done with a value, and with those that follow from it element by element.
struct Uses {
  bool is_stored = false;         ///< A kernel takes it as it is, from memory.
  bool needs_a_pass = false;      ///< Work on it would take a kernel of its own.
  bool is_in_row_kernel = false;  ///< A reduction along its rows does that work for nothing.
};

std::vector<Uses> uses_of_values(const Graph& graph) {
  std::vector<Uses> uses(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const OpKind kind = node->op->kind;
    Uses added = uses[node->outputs[0]];
    if (kind == OpKind::Reduce) {
      const bool across = reduction_size(graph, *node).across_rows;
      added = {.needs_a_pass = across, .is_in_row_kernel = !across};
    } else if (kind == OpKind::Matmul || is_opaque(kind)) {
      added = {.is_stored = true};
    } else if (kind == OpKind::Elementwise) {
      added.needs_a_pass = added.needs_a_pass || added.is_stored;
    }
    for (const ValueId input : node->inputs) {
      Uses& own = uses[input];
      own = {own.is_stored || added.is_stored, own.needs_a_pass || added.needs_a_pass,
             own.is_in_row_kernel || added.is_in_row_kernel};
    }
  }
  return uses;
}

}  // namespace

Graph fuse_epilogues(Graph graph, const Target& target) {
  const auto could_gain = [&](const Node& node) {
    return node.op == &kMatmul && target.prefers_an_epilogue(gemm_size(graph, node));
  };
  if (std::ranges::none_of(graph.nodes, could_gain)) return graph;
  const std::vector<Uses> uses = uses_of_values(graph);
  const auto gains = [&](const Node& node) {
    const Uses& own = uses[node.outputs[0]];
    return own.needs_a_pass && !own.is_in_row_kernel && could_gain(node);
  };
  rewrite_where(graph, gains, [&](Trace&, const Node& node, const Tensors& inputs) {
    return gains(node)
               ? std::optional(invoke_all(kTiledMatmul, inputs, CastAttrs{inputs[0].dtype()}))
               : std::nullopt;
  });
  return graph;
}

}  // namespace surefit
