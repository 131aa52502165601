#include <string>
#include <unordered_map>

#include "compiler/passes/passes.h"
#include "ir/trace.h"

namespace surefit {

Graph merge_common(const Graph& graph) {
  std::unordered_map<std::string, Tensors> seen;
  return rewrite(graph, [&](Trace& trace, const Node& node, const Tensors& inputs) {
    std::string key;
    append_key(key, reinterpret_cast<std::intptr_t>(node.op));
    append_key(key, node.attrs);
    for (const Tensor& input : inputs) append_key(key, trace.value_of(input));
    const auto [entry, is_new] = seen.try_emplace(key);
    if (is_new) entry->second = invoke_all(*node.op, inputs, node.attrs);
    return std::optional(entry->second);
  });
}

}  // namespace surefit
