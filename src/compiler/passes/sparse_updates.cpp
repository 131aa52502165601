// The gradient of a gather is a sum of a few rows into a table of zeros. This pass follows such
// sparse values through the arithmetic that keeps zeros zero, and does that arithmetic on the rows
// alone. Where one is added to a stored tensor, it scatters the rows there in place. The dense form
// stays in the graph for whatever else reads it, such as Adam, and is otherwise dropped as dead.

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "compiler/passes/passes.h"
#include "compiler/passes/row_gradients.h"
#include "core/dtypes.h"
#include "ir/dispatch.h"
#include "ir/rewrite.h"
#include "ops/indexing.h"
#include "ops/promotion.h"
#include "ops/records.h"
#include "ops/scatter.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

/// The sum of some operands of kScatterSum. It stands for a value of any shape with the table's
/// elements, and its rows have that value's dtype.
struct SparseSum {
  Shape table;
  Tensors rows;
  Tensors indices;

  /// Whether scattering the rows costs less than a pass over the table, which can also be fused.
  bool pays(const Target& target) const {
    constexpr std::int64_t kElementsToFindARow = 16;
    constexpr std::int64_t kHarmlessRepeats = 256;
    std::int64_t count = 0;
    for (const Tensor& each : indices) count += each.dim(1);
    return std::max(count * (table[2] + kElementsToFindARow),
                    (count - kHarmlessRepeats) * target.cost_of_a_repeated_row()) <
           table[1] * table[2];
  }
  bool joins(const SparseSum& other) const {
    return table == other.table && indices[0].dim(0) == other.indices[0].dim(0);
  }
};

class SparseUpdates {
 public:
  SparseUpdates(const Graph& graph, const Target& target) : graph_(graph), target_(target) {}

  bool concerns(const Node& node) const {
    return node.op == &kScatterSum || node.op == &kWhere || node.op == &kCast || node.op == &kMin ||
           is_total(node) ||
           std::ranges::any_of(node.inputs, [&](ValueId input) { return sums_.contains(input); });
  }

  /// A cheaper form of the node's result, or no tensor.
  Tensor visit(Trace& trace, const Node& node, const Tensors& inputs) {
    trace_ = &trace;
    if (std::optional<SparseSum> sum = sparse_result(node, inputs)) {
      sums_.emplace(node.outputs[0], std::move(*sum));
      return {};
    }
    if (is_total(node)) return sum_over_named_rows(trace, inputs[0]);
    if (node.op == &kAdd || node.op == &kSubtract) return added_in_place(node, inputs);
    if (node.op == &kWhere) return selected_in_place(inputs);
    if (node.op == &kCast) return narrowed_in_place(node, inputs[0]);
    return node.op == &kMin ? all_finite(node) : Tensor();
  }

 private:
  bool is_total(const Node& node) const {
    return node.op == &kSum && graph_.type(node.outputs[0]).size() == 1;
  }

  /// Null unless that operand is sparse, and is not broadcast.
  const SparseSum* sparse_input(const Node& node, std::size_t i) const {
    const auto entry = sums_.find(node.inputs[i]);
    const bool fits = graph_.type(node.inputs[i]).size() == graph_.type(node.outputs[0]).size();
    return entry != sums_.end() && fits ? &entry->second : nullptr;
  }

  static SparseSum negated(SparseSum sum) {
    for (Tensor& rows : sum.rows) rows = -rows;
    return sum;
  }

  std::optional<SparseSum> sparse_result(const Node& node, const Tensors& inputs) const {
    const OpDef* op = node.op;
    if (op == &kScatterSum)
      return SparseSum{node.attrs.as<ShapeAttrs>().shape, {inputs[0]}, {inputs[1]}};
    if (op->kind != OpKind::Reshape && op->kind != OpKind::Elementwise) return std::nullopt;
    const SparseSum* first = sparse_input(node, 0);
    const SparseSum* second = inputs.size() == 2 ? sparse_input(node, 1) : nullptr;
    if (first == nullptr) {
      const bool scales = op == &kMultiply && second != nullptr && inputs[0].size() == 1;
      return scales ? std::optional(on_rows(node, inputs, 1, *second)) : std::nullopt;
    }
    if (op->kind == OpKind::Reshape) return *first;
    if (second != nullptr) {
      if ((op != &kAdd && op != &kSubtract) || !first->joins(*second)) return std::nullopt;
      SparseSum sum = op == &kAdd ? *second : negated(*second);
      sum.rows.insert(sum.rows.begin(), first->rows.begin(), first->rows.end());
      sum.indices.insert(sum.indices.begin(), first->indices.begin(), first->indices.end());
      return sum.pays(target_) ? std::optional(sum) : std::nullopt;
    }
    const bool is_linear = op == &kNegate ||
                           ((op == &kMultiply || op == &kDivide) && inputs[1].size() == 1) ||
                           (op == &kCast && is_floating(inputs[0].dtype()) &&
                            is_floating(graph_.type(node.outputs[0]).dtype));
    return is_linear ? std::optional(on_rows(node, inputs, 0, *first)) : std::nullopt;
  }

  /// Applies the node to the rows of its operand `position`. Any other operand is one number.
  static SparseSum on_rows(const Node& node, Tensors operands, std::size_t position,
                           SparseSum sum) {
    if (operands.size() == 2) operands[1 - position] = reshape(operands[1 - position], {});
    for (Tensor& rows : sum.rows) {
      operands[position] = rows;
      rows = invoke(*node.op, operands, node.attrs);
    }
    return sum;
  }

  /// The value that `x` is a reshape of.
  Tensor storage(Tensor x) const {
    for (auto node = trace_->producer(x); node && node->op->kind == OpKind::Reshape;
         node = trace_->producer(x))
      x = trace_->tensor_of(node->inputs[0]);
    return x;
  }

  /// What `x` was before it was widened to the dtype that kernels hold it in, or else `x`.
  Tensor before_widening(const Tensor& x) const {
    const std::optional<Node> node = trace_->producer(storage(x));
    if (!node || node->op != &kCast) return x;
    const Tensor narrow = trace_->tensor_of(node->inputs[0]);
    return narrow.dtype() != DType::Bool && held_as(narrow.dtype()) == x.dtype() ? narrow : x;
  }

  /// Whether `x` lies in memory anyway. A computed one is better fused with the addition.
  bool is_stored(const Tensor& x) const {
    const Tensor whole = storage(before_widening(x));
    const std::optional<Node> node = trace_->producer(whole);
    return node ? node->op->in_place || node->op->kind == OpKind::Update ||
                      node->op->kind == OpKind::Control
                : is_traced(whole);
  }

  Tensor added_in_place(const Node& node, const Tensors& inputs) const {
    for (const std::size_t side : {1U, 0U}) {
      const SparseSum* sum = sparse_input(node, side);
      const Tensor& base = inputs[1 - side];
      if (sum == nullptr || !sum->pays(target_) || (side == 0 && node.op == &kSubtract) ||
          base.size() != inputs[side].size() || !is_stored(base)) {
        continue;
      }
      const Tensor rows = concatenate(sum->rows, 1);
      return scatter_rows(reshape(base, sum->table), node.op == &kAdd ? rows : -rows,
                          concatenate(sum->indices, 1), ScatterMode::Add);
    }
    return {};
  }

  /// The operands of the adding scatter that gives `x`, or none.
  Tensors addition_behind(const Tensor& x) const {
    const std::optional<Node> node = trace_->producer(storage(x));
    if (!node || node->op != &kScatter || node->attrs.as<ScatterAttrs>().mode != ScatterMode::Add)
      return {};
    Tensors operands;
    for (const ValueId input : node->inputs) operands.push_back(trace_->tensor_of(input));
    return operands;
  }

  /// An update that one flag switches off, as when loss scaling skips a step, adds zeros then.
  Tensor selected_in_place(const Tensors& inputs) const {
    if (inputs[0].size() != 1) return {};
    for (const std::size_t side : {1U, 2U}) {
      const Tensors added = addition_behind(inputs[side]);
      if (added.empty() || inputs[1].shape() != inputs[2].shape() ||
          trace_->value_of(storage(added[0])) != trace_->value_of(storage(inputs[3 - side]))) {
        continue;
      }
      const Tensor flag = reshape(inputs[0], {});
      return scatter_rows(added[0], side == 1 ? where(flag, added[1], 0) : where(flag, 0, added[1]),
                          added[2], ScatterMode::Add);
    }
    return {};
  }

  /// The kernel widens and narrows the elements that it touches, so the table need not be cast.
  Tensor narrowed_in_place(const Node& node, const Tensor& x) const {
    const Tensors added = addition_behind(x);
    if (added.empty()) return {};
    const Tensor narrow = before_widening(added[0]);
    if (narrow.dtype() != graph_.type(node.outputs[0]).dtype) return {};
    return scatter_rows(reshape(narrow, added[0].shape()), added[1], added[2], ScatterMode::Add);
  }

  /// `all(is_finite(x))`, which loss scaling asks of every gradient, is a minimum of `|x| < inf`.
  Tensor all_finite(const Node& node) const {
    const TensorType& result = graph_.type(node.outputs[0]);
    const Node* test = graph_.producer(graph_.storage(node.inputs[0]));
    while (test != nullptr && test->op == &kCast)
      test = graph_.producer(graph_.storage(test->inputs[0]));
    if (result.size() != 1 || test == nullptr || test->op != &kLess ||
        !is_infinity(test->inputs[1]))
      return {};
    const Node* magnitude = graph_.producer(test->inputs[0]);
    const SparseSum* sum =
        magnitude != nullptr && magnitude->op == &kAbs ? sparse_input(*magnitude, 0) : nullptr;
    if (sum == nullptr || !sum->pays(target_)) return {};
    return min(cast(is_finite(concatenate(sum->rows, 1)), result.dtype));
  }

  bool is_infinity(ValueId id) const {
    const Value& value = graph_.values[id];
    if (value.origin != Value::Origin::Constant || value.type.size() != 1 ||
        !is_floating(value.type.dtype))
      return false;
    const Tensor& constant = graph_.constants[value.index];
    return !constant.device().is_gpu() && literal_of(constant).real == HUGE_VAL;
  }

  const Graph& graph_;
  const Target& target_;
  Trace* trace_ = nullptr;
  std::unordered_map<ValueId, SparseSum> sums_;  ///< By the value of `graph_`.
};

}  // namespace

Graph sparse_updates(Graph graph, const Target& target) {
  if (std::ranges::find(graph.nodes, &kScatterSum, &Node::op) == graph.nodes.end()) return graph;
  SparseUpdates pass(graph, target);
  const auto concerns = [&](const Node& node) { return pass.concerns(node); };
  rewrite_where(graph, concerns, [&](Trace& trace, const Node& node, const Tensors& inputs) {
    const Tensor result = pass.visit(trace, node, inputs);
    return result.defined()
               ? std::optional(Tensors{reshape(result, graph.type(node.outputs[0]).shape)})
               : std::nullopt;
  });
  return graph;
}

}  // namespace surefit
