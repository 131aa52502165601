// The second half of fusion. Every value that is not inlined starts as a group of its own, and
// joins the groups that it reads from wherever one kernel can compute them all.

#include "compiler/fusion/fuse.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "compiler/fusion/lower.h"
#include "compiler/fusion/padded_buffers.h"
#include "compiler/sizes.h"
#include "ir/subgraph.h"

namespace surefit {
namespace {

// Bounds a kernel's registers on a GPU, and its tiles in a CPU's first-level cache.
constexpr int kMostInstructions = 192;

/// The loads of the body whose position needs a value that is computed for each point.
std::int64_t scattered_loads(const Kernel& kernel) {
  constexpr AxisSet kBoth = axis_bit(kRow) | axis_bit(kColumn);
  const auto is_per_point = [&](const Term& term) {
    return (kernel.body[term.source].axes & kBoth) == kBoth;
  };
  return std::ranges::count_if(kernel.body.instructions, [&](const Instruction& each) {
    return each.code == Instruction::Code::Load &&
           std::ranges::any_of(each.index.terms, is_per_point);
  });
}

class Fusion {
 public:
  Fusion(const Graph& graph, const Target& target, const Materialization& materialization,
         const FusionOptions& options)
      : graph_(graph),
        target_(target),
        materialization_(materialization),
        sources_(graph.nodes.size()),
        reduced_by_(graph.nodes.size(), -1),
        groups_(graph.nodes.size()),
        group_of_(graph.nodes.size()) {
    for (int node = 0; node < std::ssize(graph.nodes); ++node) {
      find_sources(node);
      if (materialization_.is_inlined[output(node)]) continue;
      group_of_[node] = node;
      groups_[node] = {node};
      if (!options.loops) continue;
      for (auto source = sources_[node].rbegin(); source != sources_[node].rend(); ++source) {
        try_to_merge(group_of_[*source], node);
      }
      if (graph.nodes[node].op->kind == OpKind::Reduce) join_reductions(node);
    }
  }

  std::vector<Kernel> kernels() const {
    std::vector<bool> is_stored = materialization_.is_pinned;
    for (const std::vector<int>& group : groups_) {
      for (const int node : group) {
        for (const int source : sources_[node]) {
          if (group_of_[source] != group_of_[node]) is_stored[output(source)] = true;
        }
      }
    }
    std::vector<Kernel> result;
    for (const std::vector<int>& group : groups_) {
      if (group.empty()) continue;
      const Node& first = graph_.nodes[group[0]];
      if (is_opaque(first.op->kind)) {
        result.push_back(native_kernel(first));
        continue;
      }
      Kernel kernel = lower_group(group, [&](ValueId value) { return is_stored[value]; }).value();
      if (first.op->kind == OpKind::Matmul && target_.uses_library(gemm_size(graph_, first))) {
        kernel.kind = Kernel::Kind::LibraryGemm;
      }
      if (!kernel.body.stores.empty()) result.push_back(std::move(kernel));
    }
    return result;
  }

 private:
  ValueId output(int node) const { return graph_.nodes[node].outputs[0]; }

  void find_sources(int node) {
    for (const ValueId input : graph_.nodes[node].inputs) {
      if (graph_.producer(input) == nullptr) continue;
      const int producer = graph_.values[input].index;
      if (materialization_.is_inlined[input]) {
        sources_[node].insert(sources_[producer].begin(), sources_[producer].end());
      } else {
        sources_[node].insert(producer);
      }
    }
  }

  /// Reductions of one large tensor, such as the two in a normalization's gradient, read it once.
  void join_reductions(int node) {
    const std::int64_t points = graph_.type(graph_.nodes[node].inputs[0]).size();
    if (!target_.recomputes(points)) return;
    for (const int source : sources_[node]) {
      if (graph_.type(output(source)).size() != points) continue;
      if (const int other = std::exchange(reduced_by_[source], node); other >= 0)
        try_to_merge(group_of_[other], node);
    }
  }

  /// Whether group `to` reads group `from` by way of some third group.
  bool depends_indirectly(int to, int from) const {
    std::vector<bool> seen(groups_.size());
    std::vector<int> pending{to};
    seen[to] = true;
    while (!pending.empty()) {
      const int group = pending.back();
      pending.pop_back();
      for (const int node : groups_[group]) {
        for (const int source : sources_[node]) {
          const int next = group_of_[source];
          if (next == from && group != to) return true;
          if (next == from || seen[next]) continue;
          seen[next] = true;
          pending.push_back(next);
        }
      }
    }
    return false;
  }

  std::optional<Kernel> lower_group(const std::vector<int>& group,
                                    const std::function<bool(ValueId)>& is_stored) const {
    std::vector<ValueId> members(group.size());
    std::transform(group.begin(), group.end(), members.begin(),
                   [&](int node) { return output(node); });
    return lower(graph_, members, materialization_, is_stored);
  }

  /// A reduction's axes may cut across those by which the other group finds its elements.
  bool scatters(const Kernel& merged, int from, int into) const {
    const std::int64_t loads = target_.minds_scattered_loads() ? scattered_loads(merged) : 0;
    const auto alone = [&](int group) {
      return scattered_loads(lower_group(groups_[group], [](ValueId) { return false; }).value());
    };
    return loads > 0 && loads > alone(from) + alone(into);
  }

  void try_to_merge(int from, int into) {
    if (from == into || materialization_.is_alone[output(from)] ||
        materialization_.is_alone[output(into)])
      return;
    std::vector<int> both;
    std::merge(groups_[from].begin(), groups_[from].end(), groups_[into].begin(),
               groups_[into].end(), std::back_inserter(both));
    const std::optional<Kernel> kernel = lower_group(both, [](ValueId) { return false; });
    if (!kernel || kernel->body.size() > kMostInstructions || scatters(*kernel, from, into)) return;
    if (depends_indirectly(into, from) || depends_indirectly(from, into)) return;
    for (const int node : both) group_of_[node] = into;
    groups_[into] = std::move(both);
    groups_[from].clear();
  }

  Kernel native_kernel(const Node& node) const {
    Kernel kernel{.kind = Kernel::Kind::Native,
                  .members = {{node.op, node.site}},
                  .op = node.op,
                  .attrs = node.attrs,
                  .outputs = node.outputs};
    for (const ValueId input : node.inputs) kernel.inputs.push_back(graph_.storage(input));
    const auto* loop = node.attrs.find<LoopAttrs>();
    const int in_place = loop != nullptr ? loop->carried : static_cast<int>(node.op->in_place);
    for (int i = 0; i < in_place; ++i)
      kernel.overwrites.push_back(
          {std::exchange(kernel.inputs[i], node.outputs[i]), node.outputs[i]});
    return kernel;
  }

  const Graph& graph_;
  const Target& target_;
  const Materialization& materialization_;
  // All by node. A group is named after its last node.
  std::vector<std::set<int>>
      sources_;                  // The nodes with kernels that it reads, through inlined ones.
  std::vector<int> reduced_by_;  // The latest reduction that reads all of it.
  std::vector<std::vector<int>> groups_;
  std::vector<int> group_of_;
};

}  // namespace

std::vector<Kernel> fuse(const Graph& graph, const Target& target, const FusionOptions& options) {
  Materialization materialization = choose_materialization(graph, target, options);
  std::vector<Kernel> kernels = Fusion(graph, target, materialization, options).kernels();
  if (options.loops && options.recomputing && recompute(graph, target, kernels, materialization))
    kernels = Fusion(graph, target, materialization, options).kernels();
  for (const Node& node : graph.nodes) {
    if (!materialization.is_padded_buffer[node.outputs[0]]) continue;
    if (!materialization.is_pinned[graph.storage(node.inputs[0])])
      read_from_padded_buffer(graph, node, kernels);
    std::ranges::move(margin_kernels(graph, node), std::back_inserter(kernels));
  }
  return kernels;
}

}  // namespace surefit
