#include <algorithm>

#include "compiler/passes/passes.h"
#include "compiler/sizes.h"
#include "core/dtypes.h"
#include "ir/rewrite.h"
#include "ops/custom_op.h"
#include "ops/promotion.h"
#include "ops/winograd.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

bool is_empty(const Tensor& x) { return x.size() == 0; }

/// The outputs of a node that reads or writes an empty tensor, if it does.
std::optional<Tensors> without_empties(const Graph& graph, const Node& node,
                                       const Tensors& inputs) {
  const TensorType& type = graph.type(node.outputs[0]);
  const auto has_elements = [&](ValueId id) { return elements_of(graph, id) > 0; };
  if (node.op->kind == OpKind::Control) return std::nullopt;
  if (is_custom(*node.op) && std::ranges::any_of(node.outputs, has_elements)) return std::nullopt;
  if (type.size() > 0 && std::none_of(inputs.begin(), inputs.end(), is_empty)) return std::nullopt;
  if (type.size() > 0 && node.op->kind == OpKind::Concatenate) {
    Tensors parts = inputs;
    std::erase_if(parts, is_empty);
    return Tensors{concatenate(parts, node.attrs.as<AxisAttrs>().axis)};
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

/// Whether `node` adds up, or has steps of its own, in a dtype that it would keep rounding to.
bool needs_widening(const Graph& graph, const Node& node) {
  const OpKind kind = node.op->kind;
  const DType dtype = graph.type(node.outputs[0]).dtype;
  if (kind == OpKind::Composite) return is_half(dtype);
  if (is_custom(*node.op) || node.op->in_place || node.op->takes_narrow) return false;
  return (kind == OpKind::Matmul || kind == OpKind::Native) && held_as(dtype) != dtype;
}

Tensors widened(const Graph& graph, const Node& node, Tensors inputs) {
  const DType narrow = graph.type(node.outputs[0]).dtype;
  for (Tensor& input : inputs) {
    if (input.dtype() == narrow) input = cast(input, held_as(narrow));
  }
  Tensors outputs = invoke_all(*node.op, inputs, node.attrs);
  for (std::size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = cast(outputs[i], graph.type(node.outputs[i]).dtype);
  return outputs;
}

/// The matmul kernels are float32's. Any other matmul is a reduction, with the terms fused in.
bool is_other_matmul(const Graph& graph, const Node& node) {
  return node.op->kind == OpKind::Matmul && graph.type(node.outputs[0]).dtype != DType::Float32;
}

bool is_native_half_matmul(const Graph& graph, const Node& node, const Target& target) {
  const DType dtype = graph.type(node.outputs[0]).dtype;
  if (node.op->kind != OpKind::Matmul || !is_half(dtype) || !target.library_takes(dtype))
    return false;
  const GemmSize size = gemm_size(graph, node);
  return target.uses_library(size) || target.uses_large_tiles(size);
}

bool must_expand(const Graph& graph, const Node& node, const Target& target) {
  return !is_native_half_matmul(graph, node, target) &&
         (node.op->kind == OpKind::Composite || needs_widening(graph, node) ||
          is_other_matmul(graph, node));
}

Tensor by_winograd(const Convolution& c, const Tensors& inputs, const Target& target) {
  const GemmSize sum{.batch = 1,
                     .rows = c.kernel[2],
                     .columns = c.kernel[3],
                     .k_size = element_count(c.output(), 0, 3),
                     .samples = c.input[0]};
  return winograd_convolution(c, inputs[0], inputs[1], target.parts_for(sum));
}

void expand_once(Graph& graph, const Target& target) {
  const auto has_no_elements = [&](ValueId id) { return elements_of(graph, id) == 0; };
  const auto concerns = [&](const Node& node) {
    return must_expand(graph, node, target) || node.op->expand_for_library != nullptr ||
           has_no_elements(node.outputs[0]) || std::ranges::any_of(node.inputs, has_no_elements);
  };
  rewrite_where(graph, concerns, [&](Trace&, const Node& node, const Tensors& inputs) {
    std::optional<Tensors> outputs = without_empties(graph, node, inputs);
    if (outputs || is_native_half_matmul(graph, node, target)) return outputs;
    if (node.op->expand_for_library != nullptr &&
        target.uses_library(*node.op, node.attrs, inputs[0].dtype())) {
      outputs = node.op->expand_for_library(inputs, node.attrs);
    } else if (needs_widening(graph, node) &&
               !target.uses_large_tiles(*node.op, node.attrs, inputs[0].dtype())) {
      outputs = widened(graph, node, inputs);
    } else if (node.op == &kConv && inputs[0].dtype() == DType::Float32 &&
               target.uses_winograd(node.attrs.as<Convolution>(), takes_bfloat16(graph, node))) {
      outputs = Tensors{by_winograd(node.attrs.as<Convolution>(), inputs, target)};
    } else if (is_other_matmul(graph, node)) {
      outputs = Tensors{sum(expand_dims(inputs[0], -1) * expand_dims(inputs[1], -3), -2)};
    } else if (node.op->kind == OpKind::Composite) {
      outputs = node.op->expand(inputs, node.attrs);
    }
    return outputs;
  });
}

}  // namespace

Graph expand(Graph graph, const Target& target) {
  const auto remains = [&](const Node& node) { return must_expand(graph, node, target); };
  do {
    expand_once(graph, target);
  } while (std::ranges::any_of(graph.nodes, remains));
  return graph;
}

}  // namespace surefit
