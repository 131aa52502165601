// Each value of the whole step is, on one device, one of three things: whole, this device's rows,
// or this device's term of a sum over the batch. Anything can be turned into what a node needs, so
// an operation that has no rule is slower, and never wrong.

#include <algorithm>
#include <map>

#include "compiler/passes/passes.h"
#include "compiler/spmd/batch_rules.h"
#include "compiler/spmd/collectives.h"
#include "core/dtypes.h"
#include "ir/trace.h"
#include "ops/layout.h"
#include "ops/records.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

class BatchSplitter {
 public:
  BatchSplitter(const Graph& graph, Communicator& communicator)
      : graph_(graph), communicator_(communicator), forms_(graph.values.size()) {}

  Graph run() {
    for (const ValueId id : graph_.arguments)
      forms_[id].whole = trace_.add_argument(graph_.type(id));
    for (const State& state : graph_.states) forms_[state.before].whole = state.variable.value();
    for (const Node& node : graph_.nodes) {
      const SiteScope site(node.site);
      visit(node);
    }
    for (const State& state : graph_.states) {
      if (state.changes()) state.variable.assign(whole(state.after));
    }
    Tensors results;
    for (const ValueId id : graph_.results) results.push_back(whole(id));
    return trace_.finish(results);
  }

 private:
  /// What has been computed of one value.
  struct Forms {
    Tensor whole{};
    std::map<BatchAxis, Tensor> parts{};
    std::optional<BatchAxis> split{};  ///< The part that its own node computed, if it did so.
    Tensor term{};
    ScalarOp combine = ScalarOp::Add;
  };

  void visit(const Node& node) {
    if (node.op == &kBatchRows) {
      const std::int64_t all = graph_.type(node.inputs[0]).shape[0];
      rows_ = {all, communicator_.shard().first(all), communicator_.shard().count(all)};
      keep_part(node.outputs[0], {}, part(node.inputs[0], {}));
      return;
    }
    if (carry_terms(node)) return;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const std::optional<BatchAxis> where = forms_[node.inputs[i]].split;
      const auto split = where ? split_node(graph_, node, i, *where, rows_) : std::nullopt;
      if (split) return compute(node, *split);
    }
    Tensors inputs;
    for (const ValueId id : node.inputs) inputs.push_back(whole(id));
    const Tensors outputs = invoke_all(*node.op, inputs, node.attrs);
    for (std::size_t i = 0; i < outputs.size(); ++i) forms_[node.outputs[i]].whole = outputs[i];
  }

  void compute(const Node& node, const SplitNode& split) {
    Tensors inputs;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const std::optional<BatchAxis>& where = split.inputs[i];
      inputs.push_back(where ? part(node.inputs[i], *where) : whole(node.inputs[i]));
    }
    const Tensors outputs = invoke_all(*node.op, inputs, split.attrs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (!split.outputs) {
        forms_[node.outputs[i]] = {.term = outputs[i], .combine = split.combine};
      } else if (outputs[i].rank() > split.outputs->axis) {  // A native one may give a dummy.
        keep_part(node.outputs[i], *split.outputs, outputs[i]);
      }
    }
  }

  /// Adds up a shared weight's gradients, and widens one, before the devices all-reduce it.
  bool carry_terms(const Node& node) {
    const TensorType& result = graph_.type(node.outputs[0]);
    const OpDef& op = *node.op;
    const bool adds =
        op.scalar == ScalarOp::Add && (op.kind == OpKind::Elementwise || op.kind == OpKind::Reduce);
    const bool casts = op.kind == OpKind::Elementwise && op.scalar == ScalarOp::Cast &&
                       is_floating(result.dtype) && is_floating(graph_.type(node.inputs[0]).dtype);
    if (!adds && !casts && op.kind != OpKind::Reshape && &op != &kTranspose) return false;
    Tensors terms;
    for (const ValueId id : node.inputs) {
      if (!forms_[id].term.defined() || forms_[id].combine != ScalarOp::Add) return false;
      terms.push_back(forms_[id].term);
    }
    forms_[node.outputs[0]].term = invoke(op, terms, node.attrs);
    return true;
  }

  void keep_part(ValueId id, BatchAxis where, const Tensor& x) {
    forms_[id].split = where;
    forms_[id].parts[where] = x;
  }

  /// [outer, rows, inner] for the elements of `x`, which has so many rows.
  static Tensor by_rows(const Tensor& x, BatchAxis where, std::int64_t rows) {
    const Shape& shape = x.shape();
    return reshape(x, {-1, rows, where.inner * element_count(shape, where.axis + 1, shape.size())});
  }

  Tensor whole(ValueId id) {
    Forms& forms = forms_[id];
    if (forms.whole.defined()) return forms.whole;
    const Value& value = graph_.values[id];
    if (value.origin == Value::Origin::Constant) return graph_.constants[value.index];
    const DType held = held_as(value.type.dtype);
    Tensor total;
    if (forms.split) {
      // A sum of parts among zeros, so that a communicator needs only one operation.
      const Tensor own = by_rows(cast(forms.parts[*forms.split], held), *forms.split, rows_.own);
      total =
          all_reduce(pad(own, {{0, 0}, {rows_.first, rows_.all - rows_.first - rows_.own}, {0, 0}}),
                     {.communicator = &communicator_, .gathers = true});
    } else {
      total = all_reduce(cast(forms.term, held), {&communicator_, forms.combine});
    }
    return forms.whole = cast(reshape(total, value.type.shape), value.type.dtype);
  }

  Tensor part(ValueId id, BatchAxis where) {
    Tensor& known = forms_[id].parts[where];
    if (!known.defined()) known = part_from_operands(id, where);
    if (known.defined()) return known;
    return known = reshape(narrow(by_rows(whole(id), where, rows_.all), 1, rows_.first, rows_.own),
                           rows_.part_of(graph_.type(id).shape, where));
  }

  /// A value that does not depend on the data, such as a dropout mask, need not be computed for
  /// the rows of other devices.
  Tensor part_from_operands(ValueId id, BatchAxis where) {
    const Node* node = graph_.producer(id);
    if (node == nullptr || forms_[id].split || forms_[id].term.defined()) return {};
    const Shape& shape = graph_.type(id).shape;
    if (node->op->kind == OpKind::Reshape) {
      const ValueId input = node->inputs[0];
      const auto before = after_reshape(shape, where, graph_.type(input).shape, rows_.all);
      return before ? reshape(part(input, *before), rows_.part_of(shape, where)) : Tensor();
    }
    const bool broadcasts = node->op == &kBroadcast;
    if (!broadcasts && node->op->kind != OpKind::Elementwise) return {};
    Tensors inputs;
    for (const ValueId input : node->inputs) {
      const auto before = before_broadcast(graph_.type(input).shape, shape, where);
      inputs.push_back(before ? part(input, *before) : whole(input));
    }
    return broadcasts ? broadcast_to(inputs[0], rows_.part_of(shape, where))
                      : invoke(*node->op, inputs, node->attrs);
  }

  const Graph& graph_;
  Communicator& communicator_;
  BatchRows rows_;
  Trace trace_;
  std::vector<Forms> forms_;
};

}  // namespace

Communicator* communicator_of(const Graph& graph) {
  const auto mark = std::ranges::find(graph.nodes, &kBatchRows, &Node::op);
  return mark == graph.nodes.end() ? nullptr : mark->attrs.as<Collective>().communicator;
}

Graph split_batch(const Graph& graph) {
  const Graph live = merge_common(drop_dead(graph));
  const Graph split = BatchSplitter(live, *communicator_of(graph)).run();
  return drop_dead(split);
}

}  // namespace surefit
