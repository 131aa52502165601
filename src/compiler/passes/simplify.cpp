#include "compiler/passes/passes.h"
#include "core/dtypes.h"
#include "ir/trace.h"
#include "ops/promotion.h"
#include "ops/records.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

bool is_number(const Tensor& x, double number) {
  return !is_traced(x) && x.size() == 1 && !x.device().is_gpu() && literal_of(x).real == number;
}

/// The operand that `op` returns unchanged, but for the sign of a zero.
Tensor unchanged_operand(ScalarOp op, const Tensors& in) {
  const bool adds = op == ScalarOp::Add || op == ScalarOp::Subtract;
  const bool scales = op == ScalarOp::Multiply || op == ScalarOp::Divide || op == ScalarOp::Pow;
  if (!adds && !scales) return {};
  const double neutral = adds ? 0 : 1;
  if (is_number(in[1], neutral)) return in[0];
  const bool commutes = op == ScalarOp::Add || op == ScalarOp::Multiply;
  return commutes && is_number(in[0], neutral) ? in[1] : Tensor();
}

class Simplifier {
 public:
  Simplifier(Trace& trace, const Node& node) : trace_(trace), node_(node) {}

  /// The node's result in a simpler form, or no tensor.
  Tensor operator()(const Tensors& inputs, const Shape& shape) {
    switch (node_.op->kind) {
      case OpKind::Elementwise: return broadcast_to(elementwise(inputs), shape);
      case OpKind::Reshape: return reshape(before(inputs[0], kReshape), shape);
      case OpKind::Reduce:
        return inputs[0].size() == element_count(shape) ? reshape(inputs[0], shape) : Tensor();
      case OpKind::View:
        if (const auto* slice = node_.attrs.find<SliceAttrs>()) return sliced(inputs[0], *slice);
        return node_.op == &kTranspose ? transposed(inputs[0]) : Tensor();
      default: return {};
    }
  }

 private:
  /// What `x` was before `op`, if that computed it.
  Tensor before(const Tensor& x, const OpDef& op) {
    const std::optional<Node> producer = trace_.producer(x);
    return producer && producer->op == &op ? trace_.tensor_of(producer->inputs[0]) : x;
  }

  Tensor elementwise(Tensors inputs) {
    for (Tensor& input : inputs) input = before(input, kBroadcast);
    const ScalarOp op = node_.op->scalar;
    if (op == ScalarOp::Cast && is_half(node_.attrs.as<CastAttrs>().dtype) &&
        inputs[0].dtype() == DType::Float32) {
      // Widening a 16-bit float loses nothing.
      Tensor original = before(inputs[0], kCast);
      if (original.dtype() == node_.attrs.as<CastAttrs>().dtype) return original;
    }
    if (op == ScalarOp::Pow && is_number(inputs[1], 2)) return square(inputs[0]);
    if (op == ScalarOp::Pow && is_number(inputs[1], 3) && !is_half(inputs[0].dtype()))
      return square(inputs[0]) * inputs[0];
    Tensor same = unchanged_operand(op, inputs);
    return same.defined() ? same : invoke(*node_.op, inputs, node_.attrs);
  }

  Tensor transposed(const Tensor& x) {
    const std::optional<Node> first = trace_.producer(x);
    if (!first || first->op != node_.op) return {};
    std::vector<int> order;
    for (const std::int64_t axis : node_.attrs.as<TransposeAttrs>().order)
      order.push_back(static_cast<int>(first->attrs.as<TransposeAttrs>().order[axis]));
    return transpose(trace_.tensor_of(first->inputs[0]), order);
  }

  Tensor sliced(const Tensor& x, const SliceAttrs& slice) {
    const Tensor whole =
        slice.steps == Ints(x.rank(), 1) ? part(x, slice.starts, slice.shape) : Tensor();
    return whole.defined() ? reshape(whole, slice.shape) : whole;
  }

  /// The operand of a concatenation that has just the elements of this slice of `x`, if one has.
  Tensor part(const Tensor& x, Ints starts, const Shape& shape) {
    if (shape == x.shape()) return x;
    const std::optional<Node> node = trace_.producer(x);
    if (node && node->op->kind == OpKind::Reshape) {
      // Axes of size 1 may have come or gone.
      const Tensor inner = trace_.tensor_of(node->inputs[0]);
      Ints inner_starts(inner.rank(), 0);
      Shape inner_shape(inner.rank(), 1);
      for (int from = 0, to = 0; from < x.rank(); ++from) {
        if (x.dim(from) == 1) continue;
        while (to < inner.rank() && inner.dim(to) == 1) ++to;
        if (to == inner.rank() || inner.dim(to) != x.dim(from)) return {};
        inner_starts[to] = starts[from];
        inner_shape[to++] = shape[from];
      }
      return part(inner, inner_starts, inner_shape);
    }
    if (!node || node->op->kind != OpKind::Concatenate) return {};
    const int axis = node->attrs.as<AxisAttrs>().axis;
    for (const ValueId input : node->inputs) {
      const Tensor operand = trace_.tensor_of(input);
      if (starts[axis] < 0) break;
      if (starts[axis] + shape[axis] <= operand.dim(axis)) return part(operand, starts, shape);
      starts[axis] -= operand.dim(axis);
    }
    return {};
  }

  Trace& trace_;
  const Node& node_;
};

}  // namespace

Graph simplify(const Graph& graph) {
  return rewrite(graph, [&](Trace& trace, const Node& node, const Tensors& inputs) {
    const Tensor result = Simplifier(trace, node)(inputs, graph.type(node.outputs[0]).shape);
    return result.defined() ? std::optional(Tensors{result}) : std::nullopt;
  });
}

}  // namespace surefit
