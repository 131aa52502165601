#include <algorithm>

#include "compile/passes.h"
#include "compile/trace.h"

namespace surefit {

Graph drop_dead(const Graph& graph) {
  std::vector<bool> live(graph.values.size());
  for (const ValueId result : graph.results) live[result] = true;
  for (const State& state : graph.states) live[state.after] = true;
  const auto is_live = [&](const Node& node) {
    return std::any_of(node.outputs.begin(), node.outputs.end(),
                       [&](ValueId output) { return live[output]; });
  };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!is_live(*node)) continue;
    for (const ValueId input : node->inputs) live[input] = true;
  }
  return rewrite(graph, [&](Trace&, const Node& node, const Tensors&) {
    return is_live(node) ? std::nullopt : std::optional(Tensors{});
  });
}

}  // namespace surefit
