// A decoder's loop takes its cache apart, updates a slice of each part, and joins the parts again.
// That copies the whole cache in every iteration, unless the parts are carried one by one.

#include "compiler/passes/split_carries.h"

#include <algorithm>

#include "control/closure.h"
#include "control/operations.h"
#include "ir/trace.h"
#include "ops/layout.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

/// The concatenations that a value is made of.
class Parts {
 public:
  Parts(const Graph& graph, ValueId value) : shape_(graph.type(value).shape) {
    const Node* node = graph.producer(value);
    while (node != nullptr && node->op->kind == OpKind::Reshape)
      node = graph.producer(node->inputs[0]);
    is_updated_ = node != nullptr && node->op->kind == OpKind::Update;
    if (node == nullptr || node->op->kind != OpKind::Concatenate) return;
    joined_ = graph.type(node->outputs[0]).shape;
    axis_ = node->attrs.as<AxisAttrs>().axis;
    for (const ValueId input : node->inputs) parts_.emplace_back(graph, input);
    is_updated_ = std::ranges::any_of(parts_, &Parts::is_updated_);
    if (!is_updated_) parts_.clear();
  }

  void split(const Tensor& x, Tensors& leaves) const {
    if (parts_.empty()) return leaves.push_back(x);
    std::int64_t start = 0;
    for (const Parts& part : parts_) {
      part.split(narrow(reshape(x, joined_), axis_, start, part.shape_[axis_]), leaves);
      start += part.shape_[axis_];
    }
  }

  Tensor join(Tensors::const_iterator& leaf) const {
    if (parts_.empty()) return *leaf++;
    Tensors tensors;
    for (const Parts& part : parts_) tensors.push_back(part.join(leaf));
    return reshape(concatenate(tensors, axis_), shape_);
  }

 private:
  Shape shape_;
  Shape joined_;  ///< Before any reshape.
  int axis_ = 0;
  std::vector<Parts> parts_;
  bool is_updated_ = false;  ///< Whether the update of a slice gives it, or one of its parts.
};

/// These two leave alone the tensors that come after the carry.
Tensors split(const std::vector<Parts>& carry, const Tensors& tensors) {
  Tensors leaves;
  for (std::size_t i = 0; i < carry.size(); ++i) carry[i].split(tensors[i], leaves);
  return concatenated({leaves, part_of(tensors, carry.size(), tensors.size() - carry.size())});
}

Tensors join(const std::vector<Parts>& carry, const Tensors& leaves) {
  Tensors tensors;
  auto next = leaves.begin();
  for (const Parts& each : carry) tensors.push_back(each.join(next));
  tensors.insert(tensors.end(), next, leaves.end());
  return tensors;
}

}  // namespace

Tensors loop_with_split_carries(LoopAttrs loop, const Tensors& inputs) {
  std::vector<Parts> carry;
  for (const ValueId result : loop.body->results) carry.emplace_back(*loop.body, result);
  const Tensors leaves = split(carry, inputs);
  if (leaves.size() == inputs.size()) return invoke_all(kWhile, inputs, loop);
  // The pass `simplify` then finds that each slice is one of the parts.
  const auto body = [&](const Tensors& given) {
    return split(carry, replay(*loop.body, join(carry, given)));
  };
  loop.body = Subgraph(trace(body, types_of(leaves)));
  loop.carried = static_cast<int>(loop.body->results.size());
  return join(carry, invoke_all(kWhile, leaves, loop));
}

}  // namespace surefit
