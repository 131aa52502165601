// Attention's queries, keys and values are most often three matmuls of one input, with six more for
// their gradients. One matmul of three times the size fills a card far better, so the three lie in
// one tensor, which attention reads in place. It writes their gradients in the same way.
//
// Other matmuls that share an operand stay apart, since each can have its own epilogue.

#include <algorithm>
#include <functional>
#include <map>
#include <optional>

#include "compiler/passes/passes.h"
#include "compiler/sizes.h"
#include "fused/attention.h"
#include "ir/dispatch.h"
#include "ir/rewrite.h"
#include "ops/layout.h"
#include "ops/records.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

using Nodes = std::vector<const Node*>;

/// Whether the matmuls are large enough to run alone, and to outweigh a copy of their weights.
bool pays(const Attention& a) {
  const std::int64_t rows = a.batch * a.keys, columns = a.heads * a.width;
  return rows >= std::max<std::int64_t>(columns, 1024) && rows * columns >= (1 << 28) / columns;
}

/// Matrices of one shape, side by side. Joined along an axis of their own, they are copied in whole
/// vectors.
Tensor side_by_side(Tensors matrices) {
  const std::int64_t rows = matrices[0].dim(0);
  for (Tensor& each : matrices) each = expand_dims(each, 1);
  return reshape(concatenate(matrices, 1), {rows, -1});
}

class Joiner {
 public:
  Joiner(const Graph& graph, const std::function<bool(const Node&)>& is_wanted)
      : graph_(graph), readers_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      if (node.op->kind == OpKind::Reshape) continue;
      for (const ValueId input : node.inputs) readers_[graph.storage(input)].push_back(&node);
    }
    for (const ValueId result : graph.results) readers_[graph.storage(result)].push_back(nullptr);
    for (const State& state : graph.states) readers_[graph.storage(state.after)].push_back(nullptr);
    for (const Node& node : graph.nodes) {
      if (is_wanted(node)) plan_attention(node);
    }
  }

  bool concerns(const Node& node) const { return seen_.contains(&node); }

  std::optional<Tensors> rewrite(const Node& node, const Tensors& inputs) {
    if (!concerns(node)) return std::nullopt;
    seen_[&node] = inputs;
    const auto rule = rules_.find(&node);
    return rule != rules_.end() ? std::optional(rule->second(inputs)) : std::nullopt;
  }

 private:
  /// A matmul, and the addition of a bias to it if there is one.
  struct Projection {
    const Node* product;
    const Node* biased;
  };

  const Node* stored_by(ValueId value) const { return graph_.producer(graph_.storage(value)); }
  const Node* only_reader(const Node& node) const {
    const Nodes& readers = readers_[node.outputs[0]];
    return readers.size() == 1 ? readers[0] : nullptr;
  }
  static bool is_matrix_product(const Graph& graph, const Node* node) {
    return node != nullptr && node->op == &kMatmul &&
           graph.type(node->outputs[0]).shape.size() == 2;
  }

  template <class Rule>
  void replace(const Node* node, Rule rule) {
    seen_[node];
    rules_[node] = std::move(rule);
  }

  /// What computes an operand, if nothing but this attention and its gradient reads the result.
  std::optional<Projection> projection_of(const Node& attention, int input) const {
    const ValueId value = graph_.storage(attention.inputs[input]);
    const auto is_alike = [&](const Node* reader) {
      return reader != nullptr && reader->op == &kFusedAttention &&
             std::equal(reader->inputs.begin(), reader->inputs.begin() + Attention::kMask,
                        attention.inputs.begin());
    };
    const Node* last = graph_.producer(value);
    if (last == nullptr || !std::ranges::all_of(readers_[value], is_alike)) return std::nullopt;
    const Projection found = last->op == &kAdd ? Projection{stored_by(last->inputs[0]), last}
                                               : Projection{last, nullptr};
    const auto& a = attention.attrs.as<Attention>();
    if (!is_matrix_product(graph_, found.product) ||
        graph_.type(found.product->outputs[0]).shape !=
            Shape{elements_of(graph_, value) / (a.heads * a.width), a.heads * a.width}) {
      return std::nullopt;
    }
    const bool is_plain = found.biased == nullptr ||
                          (adds_bias(graph_, *last) && only_reader(*found.product) == last);
    return is_plain ? std::optional(found) : std::nullopt;
  }

  void plan_attention(const Node& node) {
    std::vector<Projection> parts;
    for (int input = Attention::kValue; input >= 0; --input) {
      const std::optional<Projection> next = projection_of(node, input);
      if (!next || (!parts.empty() && next->product->inputs[0] != parts[0].product->inputs[0]))
        break;
      parts.insert(parts.begin(), *next);
    }
    if (parts.size() < 2) return;
    for (const auto& [product, biased] : parts) {
      seen_[product];
      if (biased != nullptr) seen_[biased];
    }
    replace(&node, [this, &node, parts](const Tensors& in) { return attend(node, parts, in); });
    if (node.attrs.as<Attention>().kind == Attention::AttentionKind::Result) return;
    const std::vector<ValueId> gradients(node.outputs.end() - std::ssize(parts),
                                         node.outputs.end());
    plan_weight_gradients(node, gradients);
    plan_input_gradient(node, gradients);
  }

  Tensor project(const std::vector<Projection>& parts) {
    const SiteScope site(parts[0].product->site);
    Tensors weights, biases;
    for (const auto& [product, biased] : parts) {
      const Tensor& weight = weights.emplace_back(seen_[product][1]);
      biases.push_back(biased != nullptr
                           ? reshape(seen_[biased][1], {1, -1})
                           : broadcast_to(cast(0, weight.dtype()), {1, weight.dim(1)}));
    }
    const Tensor product = matmul(seen_[parts[0].product][0], side_by_side(weights));
    return std::ranges::any_of(parts, [](const Projection& each) { return each.biased != nullptr; })
               ? product + side_by_side(biases)
               : product;
  }

  /// The gradient's copy of the projection is merged with the result's later.
  Tensors attend(const Node& node, const std::vector<Projection>& parts, Tensors inputs) {
    Attention a = node.attrs.as<Attention>();
    a.stacked = static_cast<int>(parts.size());
    const Shape one = inputs[Attention::kValue].shape();
    std::fill_n(inputs.begin() + Attention::kMask - a.stacked, a.stacked,
                reshape(project(parts), {one[0], one[1], a.stacked, one[2], one[3]}));
    Tensors outputs = invoke_all(kFusedAttention, inputs, a);
    if (a.kind == Attention::AttentionKind::Result) return outputs;
    const Tensor all = outputs.back();
    gradients_[&node] = reshape(all, {one[0] * one[1], -1});
    outputs.pop_back();
    for (int i = 0; i < a.stacked; ++i) outputs.push_back(reshape(narrow(all, 2, i, 1), one));
    return outputs;
  }

  /// For each gradient, the matmul that takes it on this side, with a column for each feature.
  /// Empty unless all have one.
  Nodes products_of(const std::vector<ValueId>& gradients, int side) const {
    Nodes products;
    for (const ValueId gradient : gradients) {
      const Shape& shape = graph_.type(gradient).shape;
      const auto found = std::ranges::find_if(readers_[gradient], [&](const Node* reader) {
        return is_matrix_product(graph_, reader) && !rules_.contains(reader) &&
               graph_.storage(reader->inputs[side]) == gradient &&
               graph_.type(reader->inputs[side]).shape[1] == shape[2] * shape[3];
      });
      if (found == readers_[gradient].end()) return {};
      products.push_back(*found);
    }
    return products;
  }

  void plan_weight_gradients(const Node& attention, const std::vector<ValueId>& gradients) {
    const Nodes products = products_of(gradients, 1);
    for (const Node* each : products) {
      if (each->inputs[0] != products[0]->inputs[0]) return;
    }
    for (int i = 0; i < std::ssize(products); ++i) {
      replace(products[i], [this, &attention, i](const Tensors& in) {
        const std::int64_t width = in[1].dim(1);
        return Tensors{narrow(matmul(in[0], gradients_[&attention]), 1, i * width, width)};
      });
    }
  }

  /// The additions that a node's result goes through, one after another, and nothing else.
  Nodes additions_after(const Node* node) const {
    Nodes additions;
    for (const std::int64_t size = elements_of(graph_, node->outputs[0]);;) {
      node = only_reader(*node);
      if (node == nullptr || node->op != &kAdd || elements_of(graph_, node->outputs[0]) != size)
        return additions;
      additions.push_back(node);
    }
  }

  /// If the products are only ever added up, the last becomes their sum and the others drop out.
  void plan_input_gradient(const Node& attention, const std::vector<ValueId>& gradients) {
    const Nodes products = products_of(gradients, 0);
    if (products.empty()) return;
    const Node* last = std::ranges::max(products);
    const Nodes kept = additions_after(last);
    std::vector<std::pair<const Node*, const Node*>> dropped;  // An addition, and its operand.
    for (const Node* product : products) {
      const Nodes additions = additions_after(product);
      if (additions.empty() || kept.empty() || additions.back() != kept.back()) return;
      if (product != last) dropped.emplace_back(additions[0], product);
    }
    if (dropped.size() == 2 && dropped[0].first == dropped[1].first)
      dropped = {{only_reader(*dropped[0].first), dropped[0].first}};
    if (std::ranges::any_of(dropped, [&](const auto& each) { return rules_.contains(each.first); }))
      return;
    for (const auto& [addition, operand] : dropped) {
      const int other = stored_by(addition->inputs[0]) == operand ? 1 : 0;
      replace(addition, [other, shape = graph_.type(addition->outputs[0]).shape](
                            const Tensors& in) { return Tensors{broadcast_to(in[other], shape)}; });
    }
    for (const Node* product : products) seen_[product];
    replace(last, [this, &attention, products](const Tensors&) {
      Tensors weights;
      for (const Node* product : products) weights.push_back(transpose(seen_[product][1]));
      return Tensors{matmul(gradients_[&attention], transpose(side_by_side(weights)))};
    });
  }

  const Graph& graph_;
  std::vector<Nodes> readers_;           // By storage. Null stands for a reader outside the graph.
  std::map<const Node*, Tensors> seen_;  // The inputs, in the new graph, of the nodes that matter.
  std::map<const Node*, std::function<Tensors(const Tensors&)>> rules_;
  std::map<const Node*, Tensor> gradients_;  // Each attention's joined ones, as a matrix.
};

}  // namespace

Graph join_projections(Graph graph, bool at_any_size) {
  const auto is_wanted = [&](const Node& node) {
    return node.op == &kFusedAttention && (at_any_size || pays(node.attrs.as<Attention>()));
  };
  if (std::ranges::none_of(graph.nodes, is_wanted)) return graph;
  graph = drop_dead(merge_common(std::move(graph)));
  Joiner joiner(graph, is_wanted);
  rewrite_where(
      graph, [&](const Node& node) { return joiner.concerns(node); },
      [&](Trace&, const Node& node, const Tensors& inputs) {
        return joiner.rewrite(node, inputs);
      });
  return graph;
}

}  // namespace surefit
