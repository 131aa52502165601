#include "compiler/passes/row_gradients.h"

#include <algorithm>
#include <set>

#include "compiler/passes/passes.h"
#include "compiler/sizes.h"
#include "ir/literal.h"
#include "ir/rewrite.h"
#include "ops/indexing.h"
#include "ops/records.h"
#include "ops/scatter.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

/// For each of `size` rows, the first place in `ids` that names it, or else the number of ids.
Tensor first_places(const Tensor& ids, std::int64_t size) {
  const std::int64_t count = ids.size();
  const Tensor none = broadcast_to(scalar_of({.integer = count}, DType::Int32), {1, size, 1});
  return reshape(
      scatter_rows(none, reshape(arange(count), {1, count, 1}), ids, ScatterMode::Minimum), {size});
}

/// Sums each row's updates in its place among `count`.
Tensor summed_in_places(const Tensor& updates, const Tensor& ids, const Tensor& places,
                        std::int64_t count) {
  return invoke(kScatterSum, {updates, gather_unchecked(places, ids)},
                ShapeAttrs{{1, count, updates.dim(2)}});
}

/// Whether `value` is zero wherever the row gradients behind it all are. It looks only a few nodes
/// back, since a norm has no more.
bool vanishes(const Graph& graph, ValueId value, int depth = 0) {
  constexpr int kDeepest = 12;
  const Node* node = graph.producer(value);
  if (node == nullptr || depth > kDeepest) return false;
  if (!is_pointwise(graph, *node)) return is_row_gradient(graph, *node);
  const OpDef* op = node->op;
  const bool scales = op == &kMultiply || op == &kDivide;
  if (!scales && op->kind != OpKind::Reshape && op != &kAdd && op != &kSubtract && op != &kCast &&
      op != &kNegate && op != &kAbs) {
    return false;
  }
  if (op == &kDivide && elements_of(graph, node->inputs[1]) > 1) return false;
  return std::ranges::all_of(node->inputs, [&](ValueId input) {
    return elements_of(graph, input) == 1 ? scales : vanishes(graph, input, depth + 1);
  });
}

}  // namespace

bool is_row_gradient(const Graph& graph, const Node& node) {
  constexpr std::int64_t kLargeTable = 1 << 20;
  if (node.op != &kScatterSum) return false;
  const Shape& table = node.attrs.as<ShapeAttrs>().shape;
  return table[0] == 1 && table[1] * table[2] >= kLargeTable &&
         table[1] >= 4 * elements_of(graph, node.inputs[1]);
}

bool is_pointwise(const Graph& graph, const Node& node) {
  const OpKind kind = node.op->kind;
  if (kind == OpKind::View) return elements_of(graph, node.inputs[0]) == 1;
  if (kind != OpKind::Reshape && kind != OpKind::Elementwise) return false;
  const std::int64_t size = elements_of(graph, node.outputs[0]);
  return std::ranges::all_of(node.inputs, [&](ValueId input) {
    return elements_of(graph, input) == 1 || elements_of(graph, input) == size;
  });
}

std::vector<ValueId> sources_of(const Graph& graph, std::vector<ValueId> roots) {
  std::set<ValueId> seen, sources;
  while (!roots.empty()) {
    const ValueId value = roots.back();
    roots.pop_back();
    if (elements_of(graph, value) == 1 || !seen.insert(value).second) continue;
    if (const Node* node = graph.producer(value); node != nullptr && is_pointwise(graph, *node)) {
      roots.insert(roots.end(), node->inputs.begin(), node->inputs.end());
    } else {
      sources.insert(value);
    }
  }
  return {sources.begin(), sources.end()};
}

Tensor Recomputation::operator()(ValueId root) {
  if (const auto known = known_.find(root); known != known_.end()) return known->second;
  Tensor result = source_(root);
  if (!result.defined()) {
    const Node node = *graph_.producer(root);  // A copy, since the graph may be the one that grows.
    Tensors operands;
    for (const ValueId input : node.inputs) operands.push_back((*this)(input));
    const bool computes = node.op->kind == OpKind::Elementwise;
    result = computes ? invoke(*node.op, operands, node.attrs) : operands[0];
  }
  return known_[root] = result;
}

NamedRows::NamedRows(Trace& trace, const std::vector<ValueId>& gradients) : trace_(trace) {
  Tensors parts;
  for (const ValueId gradient : gradients)
    parts.push_back(trace.tensor_of(trace.graph().producer(gradient)->inputs[1]));
  ids_ = parts.size() == 1 ? parts[0] : concatenate(parts, 1);
  places_ = first_places(ids_, trace.graph().type(gradients[0]).shape[1]);
}

Tensor NamedRows::distinct_ids() const {
  return where(equal(gather_unchecked(places_, ids_), arange(ids_.size())), ids_, -1);
}

Tensor NamedRows::rows_of(ValueId gradient) const {
  const std::vector<ValueId> inputs = trace_.graph().producer(gradient)->inputs;
  return summed_in_places(trace_.tensor_of(inputs[0]), trace_.tensor_of(inputs[1]), places_,
                          ids_.size());
}

Tensor sum_over_named_rows(Trace& trace, const Tensor& x) {
  const Graph& graph = trace.graph();
  const ValueId root = trace.value_of(x);
  if (x.size() == 1 || !vanishes(graph, root)) return {};
  const std::vector<ValueId> gradients = sources_of(graph, {root});
  const auto is_alike = [&](ValueId each) {
    return graph.type(each).shape == graph.type(gradients[0]).shape;
  };
  if (!std::ranges::all_of(gradients, is_alike)) return {};
  const NamedRows named(trace, gradients);
  const Tensor rows = Recomputation(graph, [&](ValueId value) {
    if (elements_of(graph, value) == 1) return reshape(trace.tensor_of(value), {});
    return std::ranges::binary_search(gradients, value) ? named.rows_of(value) : Tensor();
  })(root);
  return invoke(kSum, {rows}, ReduceAttrs{{0, 1, 2}});
}

Graph look_up_gradients(Graph graph) {
  // A place for each row would be as much to store as a narrow table is.
  constexpr std::int64_t kNarrowest = 8;
  const auto concerns = [&](const Node& node) {
    return is_row_gradient(graph, node) && graph.type(node.outputs[0]).shape[2] >= kNarrowest;
  };
  rewrite_where(graph, concerns, [&](Trace&, const Node& node, const Tensors& inputs) {
    if (!concerns(node)) return std::optional<Tensors>();
    const Tensor places = first_places(inputs[1], graph.type(node.outputs[0]).shape[1]);
    // The row after the last place is the zeros of all the rows that are not named.
    const Tensor sums = summed_in_places(inputs[0], inputs[1], places, inputs[1].size() + 1);
    return std::optional(Tensors{gather_unchecked(sums, places, 1)});
  });
  return graph;
}

}  // namespace surefit
