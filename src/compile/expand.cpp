#include <algorithm>

#include "compile/passes.h"
#include "compile/trace.h"
#include "ops/promotion.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

bool is_empty(const Tensor& x) { return x.size() == 0; }

/// The outputs of a node that reads or writes an empty tensor, if it does.
std::optional<Tensors> without_empties(const Graph& graph, const Node& node, Tensors inputs) {
  const TensorType& type = graph.type(node.outputs[0]);
  if (type.size() > 0 && std::none_of(inputs.begin(), inputs.end(), is_empty)) return std::nullopt;
  if (type.size() > 0 && node.op->kind == OpKind::Concatenate) {
    std::erase_if(inputs, is_empty);
    return Tensors{concatenate(inputs, static_cast<int>(node.attrs.axes[0]))};
  }
  // Everything else that makes elements out of none is a sum over nothing.
  const ScalarOp combine = node.op->kind == OpKind::Reduce ? node.op->scalar : ScalarOp::Add;
  Tensors outputs;
  for (const ValueId id : node.outputs) {
    const TensorType& output = graph.type(id);
    outputs.push_back(
        output.size() == 0
            ? uninitialized(output)
            : broadcast_to(scalar_of(identity_of(combine, output.dtype), output.dtype),
                           output.shape));
  }
  return outputs;
}

bool has_composites(const Graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(),
                     [](const Node& node) { return node.op->kind == OpKind::Composite; });
}

Graph expand_once(const Graph& graph, const Target& target) {
  return rewrite(graph, [&](Trace&, const Node& node, const Tensors& inputs) {
    std::optional<Tensors> outputs = without_empties(graph, node, inputs);
    if (outputs) return outputs;
    if (node.op->expand_for_library != nullptr && target.uses_library(*node.op, node.attrs)) {
      outputs = node.op->expand_for_library(inputs, node.attrs);
    } else if (node.op->kind == OpKind::Composite) {
      outputs = node.op->expand(inputs, node.attrs);
    }
    return outputs;
  });
}

}  // namespace

Graph expand(const Graph& graph, const Target& target) {
  Graph result = expand_once(graph, target);
  while (has_composites(result)) result = expand_once(result, target);
  return result;
}

}  // namespace surefit
