#include <algorithm>

#include "compiler/passes/passes.h"
#include "ir/subgraph.h"
#include "ir/trace.h"

namespace surefit {
namespace {

template <class T>
std::vector<T> only_kept(const std::vector<T>& all, const std::vector<bool>& is_kept) {
  std::vector<T> kept;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (is_kept[i]) kept.push_back(all[i]);
  }
  return kept;
}

Subgraph pruned(const Subgraph& body, const Usage& usage) {
  Graph graph = *body;
  graph.arguments = only_kept(graph.arguments, usage.inputs);
  graph.results = only_kept(graph.results, usage.outputs);
  return Subgraph(drop_dead(graph));
}

Attrs pruned(const Attrs& attrs, const Usage& usage) {
  if (const auto* call = attrs.find<CallAttrs>()) return CallAttrs{pruned(call->body, usage)};
  if (const auto* choice = attrs.find<BranchAttrs>()) {
    BranchAttrs result = *choice;
    for (Subgraph& branch : result.branches) branch = pruned(branch, usage);
    return result;
  }
  LoopAttrs loop = attrs.as<LoopAttrs>();
  const auto sliced = usage.inputs.begin() + loop.carried;
  loop.body = pruned(loop.body, usage);
  loop.sliced = static_cast<int>(std::count(sliced, sliced + loop.sliced, true));
  loop.carried = static_cast<int>(std::count(usage.inputs.begin(), sliced, true));
  return loop;
}

/// Calls a node with subgraphs without the inputs and outputs that are not needed.
Tensors call_pruned(const Node& node, const Tensors& inputs, const std::vector<bool>& wanted) {
  const Usage usage = usage_of(node.attrs, wanted);
  const Tensors kept =
      invoke_all(*node.op, only_kept(inputs, usage.inputs), pruned(node.attrs, usage));
  Tensors outputs;
  auto next = kept.begin();
  for (const bool is_kept : usage.outputs) outputs.push_back(is_kept ? *next++ : Tensor());
  return outputs;
}

}  // namespace

Graph drop_dead(const Graph& graph) {
  std::vector<ValueId> roots = graph.results;
  for (const State& state : graph.states) roots.push_back(state.after);
  const std::vector<bool> live = live_values(graph, roots);
  const auto is_live = [&](ValueId value) -> bool { return live[value]; };
  return rewrite(
      graph, [&](Trace&, const Node& node, const Tensors& inputs) -> std::optional<Tensors> {
        if (std::ranges::none_of(node.outputs, is_live)) return Tensors{};
        if (node.op->kind != OpKind::Control) return std::nullopt;
        std::vector<bool> wanted(node.outputs.size());
        std::transform(node.outputs.begin(), node.outputs.end(), wanted.begin(), is_live);
        return call_pruned(node, inputs, wanted);
      });
}

}  // namespace surefit
