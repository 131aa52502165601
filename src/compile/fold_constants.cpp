#include <algorithm>

#include "compile/passes.h"
#include "compile/trace.h"

namespace surefit {

Graph fold_constants(const Graph& graph) {
  constexpr std::int64_t kLargest = 4096;
  return rewrite(graph,
                 [&](Trace&, const Node& node, const Tensors& inputs) -> std::optional<Tensors> {
                   std::int64_t read = 0;
                   for (const Tensor& input : inputs) {
                     if (is_traced(input) || input.device().is_gpu() || input.size() > kLargest)
                       return std::nullopt;
                     read = std::max(read, input.size());
                   }
                   // A broadcast or an arange costs a kernel nothing, and as a constant it would
                   // cost a load.
                   if (graph.type(node.outputs[0]).size() > read) return std::nullopt;
                   const EagerScope eager;
                   return invoke_all(*node.op, inputs, node.attrs);
                 });
}

}  // namespace surefit
