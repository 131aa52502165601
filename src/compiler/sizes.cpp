#include "compiler/sizes.h"

#include <algorithm>

#include "core/dtypes.h"
#include "ops/records.h"

namespace surefit {
namespace {

/// The first axis of the tensor under the views and reshapes that give `value`.
std::int64_t outermost_axis(const Graph& graph, ValueId value) {
  for (const Node* node = graph.producer(value); node != nullptr; node = graph.producer(value)) {
    if (node->op->kind != OpKind::Reshape && node->op->kind != OpKind::View) break;
    value = node->inputs[0];
  }
  const Shape& shape = graph.type(value).shape;
  return shape.empty() ? 1 : shape.front();
}

}  // namespace

bool overlaps(const Graph& graph, const Node& node) {
  if (node.op->kind != OpKind::View) return false;
  const TensorType& input = graph.type(node.inputs[0]);
  return input.size() < graph.type(node.outputs[0]).size() &&
         std::ranges::count(node.op->view(input.shape, node.attrs).strides, 0) == 0;
}

bool adds_bias(const Graph& graph, const Node& node) {
  if (node.op->kind != OpKind::Elementwise || node.op->scalar != ScalarOp::Add) return false;
  const Node* product = graph.producer(graph.storage(node.inputs[0]));
  if (product == nullptr || product->op->kind != OpKind::Matmul) return false;
  const Shape& matrix = graph.type(product->outputs[0]).shape;
  const Shape& result = graph.type(node.outputs[0]).shape;
  const Shape& bias = graph.type(node.inputs[1]).shape;
  const auto first = std::ranges::find_if(bias, [](std::int64_t size) { return size != 1; });
  return matrix.size() == 2 && element_count(matrix) == element_count(result) &&
         element_count(bias) == matrix[1] &&
         std::equal(first, bias.end(), result.end() - (bias.end() - first));
}

bool takes_bfloat16(const Graph& graph, const Node& node) {
  return std::ranges::all_of(node.inputs, [&](ValueId input) {
    const Node* source = graph.producer(input);
    while (source != nullptr &&
           (source->op->kind == OpKind::Reshape || source->op->kind == OpKind::View ||
            source->op->kind == OpKind::Pad)) {
      source = graph.producer(source->inputs[0]);
    }
    return source != nullptr && source->op->kind == OpKind::Elementwise &&
           source->op->scalar == ScalarOp::Cast && graph.type(input).dtype == DType::Float32 &&
           graph.type(source->inputs[0]).dtype == DType::BFloat16;
  });
}

GemmSize gemm_size(const Graph& graph, const Node& product) {
  const Shape& left = graph.type(product.inputs[0]).shape;
  const std::size_t rank = left.size();
  const Node* under = graph.producer(product.inputs[0]);
  while (under != nullptr && !overlaps(graph, *under)) {
    const bool looks = under->op->kind == OpKind::View || under->op->kind == OpKind::Reshape;
    under = looks ? graph.producer(under->inputs[0]) : nullptr;
  }
  const DType dtype = graph.type(product.inputs[0]).dtype;
  const std::int64_t outermost = outermost_axis(graph, product.inputs[1]);
  return {element_count(left, 0, rank - 2),
          left[rank - 2],
          graph.type(product.inputs[1]).shape.back(),
          left[rank - 1],
          under != nullptr,
          is_half(dtype),
          graph.type(product.outputs[0]).dtype != dtype,
          product.op == &kTiledMatmul,
          outermost > 0 && left[rank - 1] % outermost == 0 ? outermost : 1};
}

ReductionSize reduction_size(const Graph& graph, const Node& reduction) {
  const Shape& shape = graph.type(reduction.inputs[0]).shape;
  const Ints& axes = reduction.attrs.as<ReduceAttrs>().axes;
  ReductionSize size{1, 1, false};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    size.across_rows = !std::binary_search(axes.begin(), axes.end(), axis);
    if (!size.across_rows && size.columns == 1) size.samples = shape[axis];
    (size.across_rows ? size.rows : size.columns) *= shape[axis];
  }
  return size;
}

}  // namespace surefit
