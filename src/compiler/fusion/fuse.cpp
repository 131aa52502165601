// The second half of fusion. Every value that is not inlined starts as a group of its own, and
// joins the groups that it reads from wherever one kernel can compute them all.

#include "compiler/fusion/fuse.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <utility>

#include "compiler/fusion/lower.h"
#include "compiler/fusion/padded_buffers.h"
#include "compiler/precedence.h"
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

/// Values that one kernel computes.
struct Group {
  std::vector<ValueId> members;  ///< In the graph's order. Empty once it has joined another group.
  /// If it has been lowered, the kernel that stores all the members. See `lower`.
  std::unique_ptr<Kernel> kernel{};
  /// If a member is a matmul: that, the kernel with its operands, and the buffers that those read.
  const Node* product = nullptr;
  std::unique_ptr<Kernel> operands{};
  std::vector<int> operand_reads{};
  /// The latest reductions, along rows and across them, of all of the value that it started with.
  std::array<ValueId, 2> reduced_by{-1, -1};
  /// The last group that it has tried to join, and the size of that group then.
  std::pair<int, std::size_t> last_attempt{-1, 0};
};

class Fusion {
 public:
  Fusion(const Graph& graph, const Target& target, const Materialization& materialization,
         const FusionOptions& options)
      : graph_(graph),
        target_(target),
        materialization_(materialization),
        group_of_(graph.values.size(), -1),
        first_group_of_(graph.nodes.size(), -1),
        seen_by_(graph.nodes.size(), -1) {
    for (const Node& node : graph.nodes) {
      if (materialization_.is_inlined[node.outputs[0]]) continue;
      const int group = add_group(node);
      if (!options.loops) continue;
      const std::vector<ValueId>& sources = sources_.back();
      for (auto source = sources.rbegin(); source != sources.rend(); ++source)
        try_to_merge(group_of_[*source], group);
      if (node.op->kind == OpKind::Reduce) join_reductions(node, group);
    }
  }

  std::vector<Kernel> kernels() && {
    std::vector<bool> is_stored = materialization_.is_pinned;
    for (int group = 0; group < std::ssize(groups_); ++group) {
      for (const ValueId member : groups_[group].members) {
        for (const ValueId source : sources_[first_group(member)]) {
          if (group_of_[source] != group) is_stored[source] = true;
        }
      }
    }
    std::vector<Kernel> result;
    result.reserve(groups_.size());
    for (Group& group : groups_) {
      if (group.members.empty()) continue;
      const Node& first = *graph_.producer(group.members[0]);
      if (is_opaque(first.op->kind)) {
        result.push_back(native_kernel(first));
        continue;
      }
      Kernel& kernel = kernel_of(group);
      std::erase_if(kernel.body.stores, [&](const Store& each) { return !is_stored[each.buffer]; });
      if (group.operands != nullptr) {
        if (kernel.reduces) {
          *group.operands =
              lower_operands(graph_, *group.product, materialization_, kernel.extents[kBatch]);
        }
        kernel.is_tiled = materialization_.is_in_large_tiles[group.product->outputs[0]];
        kernel.multiplies_bfloat16 = takes_bfloat16(graph_, *group.product);
        kernel.left = std::move(group.operands->left);
        kernel.right = std::move(group.operands->right);
      }
      if (first.op->kind == OpKind::Matmul && target_.uses_library(gemm_size(graph_, first))) {
        kernel.kind = Kernel::Kind::LibraryGemm;
      }
      if (!kernel.body.stores.empty()) result.push_back(std::move(kernel));
    }
    return result;
  }

 private:
  int first_group(ValueId member) const { return first_group_of_[graph_.values[member].index]; }

  int add_group(const Node& node) {
    const ValueId value = node.outputs[0];
    const int id = order_.add();
    group_of_[value] = first_group_of_[graph_.values[value].index] = id;
    Group& group = groups_.emplace_back(Group{{value}});
    if (node.op->kind == OpKind::Matmul) {
      group.product = &node;
      group.operands = std::make_unique<Kernel>(lower_operands(graph_, node, materialization_));
      group.operand_reads = group.operands->reads();
    }
    std::vector<ValueId>& sources = sources_.emplace_back();
    find_sources(node, id, sources);
    std::ranges::sort(sources);
    for (const ValueId source : sources) order_.connect(group_of_[source], id);
    return id;
  }

  /// Lists the nodes with kernels that `node` reads, through inlined ones, by their first outputs.
  void find_sources(const Node& node, int group, std::vector<ValueId>& sources) {
    pending_.assign(node.inputs.begin(), node.inputs.end());
    while (!pending_.empty()) {
      const ValueId value = pending_.back();
      pending_.pop_back();
      const Node* producer = graph_.producer(value);
      if (producer == nullptr ||
          std::exchange(seen_by_[graph_.values[value].index], group) == group)
        continue;
      if (materialization_.is_inlined[value]) {
        pending_.insert(pending_.end(), producer->inputs.begin(), producer->inputs.end());
      } else {
        sources.push_back(producer->outputs[0]);
      }
    }
  }

  /// Reductions of one large tensor, such as the two in a normalization's gradient, read it once.
  void join_reductions(const Node& node, int group) {
    const std::int64_t points = elements_of(graph_, node.inputs[0]);
    if (!target_.recomputes(points)) return;
    std::vector<ValueId> sources = sources_[group];
    // What it has just taken in, such as the deviations that it squares, reads for it.
    for (const ValueId own : sources_[group]) {
      if (group_of_[own] == group)
        std::ranges::copy(sources_[first_group(own)], std::back_inserter(sources));
    }
    for (const ValueId source : sources) {
      if (elements_of(graph_, source) != points) continue;
      ValueId& latest =
          groups_[first_group(source)].reduced_by[reduction_size(graph_, node).across_rows];
      const ValueId other = std::exchange(latest, node.outputs[0]);
      if (other >= 0) try_to_merge(group_of_[other], group);
    }
  }

  Kernel& kernel_of(Group& group) const {
    if (group.kernel == nullptr)
      group.kernel =
          std::make_unique<Kernel>(lower(graph_, group.members, materialization_).value());
    return *group.kernel;
  }

  /// A reduction's axes may cut across those by which the other group finds its elements.
  bool scatters(const Kernel& merged, Group& from, Group& into) const {
    const std::int64_t loads = target_.minds_scattered_loads() ? scattered_loads(merged) : 0;
    return loads > 0 && loads > scattered_loads(kernel_of(from)) + scattered_loads(kernel_of(into));
  }

  bool is_alone(const Group& group) const { return materialization_.is_alone[group.members[0]]; }

  /// The one thing that joins a library's matmul.
  bool is_bias_of(const Group& product, const Group& sum) const {
    const Node& node = *graph_.producer(sum.members[0]);
    return is_alone(sum) && adds_bias(graph_, node) &&
           graph_.storage(node.inputs[0]) == product.members[0];
  }

  /// The tests go from the cheapest to the dearest.
  void try_to_merge(int from_id, int into_id) {
    Group& from = groups_[from_id];
    Group& into = groups_[into_id];
    if (from_id == into_id || ((is_alone(from) || is_alone(into)) && !is_bias_of(from, into)))
      return;
    const std::pair attempt{into_id, into.members.size()};
    if (std::exchange(from.last_attempt, attempt) == attempt) return;
    both_.clear();
    std::ranges::merge(from.members, into.members, std::back_inserter(both_));
    if (!share_axes(graph_, both_, materialization_)) return;
    // A GEMM reads its operands before it stores anything, and from other threads' elements.
    Group& with_gemm = from.operands != nullptr ? from : into;
    const auto is_operand = [&](ValueId value) {
      return std::ranges::binary_search(with_gemm.operand_reads, value);
    };
    if (std::ranges::any_of(both_, is_operand) || !order_.can_join(from_id, into_id)) return;
    std::optional<Kernel> kernel = lower(graph_, both_, materialization_, kMostInstructions);
    if (!kernel || std::ranges::any_of(kernel->overwrites, is_operand, &Kernel::Overwrite::whole) ||
        scatters(*kernel, from, into)) {
      return;
    }
    if (with_gemm.product != nullptr && kernel->reduces &&
        target_.parts_in_epilogue(gemm_size(graph_, *with_gemm.product), kernel->extents[kBatch]) ==
            0) {
      return;
    }
    order_.join(from_id, into_id);
    for (const ValueId member : from.members) group_of_[member] = into_id;
    into.members = both_;
    from.members.clear();
    into.kernel = std::make_unique<Kernel>(std::move(*kernel));
    from.kernel.reset();
    if (&with_gemm == &from) {
      into.product = from.product;
      into.operands = std::move(from.operands);
      into.operand_reads = std::move(from.operand_reads);
    }
  }

  Kernel native_kernel(const Node& node) const {
    Kernel kernel{.kind = Kernel::Kind::Native,
                  .members = {{node.op, node.site}},
                  .op = node.op,
                  .attrs = node.attrs,
                  .outputs = node.outputs};
    for (const ValueId input : node.inputs) kernel.inputs.push_back(graph_.storage(input));
    const auto* loop = node.attrs.find<LoopAttrs>();
    const int outputs = static_cast<int>(node.outputs.size());
    const int in_place = loop != nullptr ? loop->carried : node.op->in_place ? outputs : 0;
    for (int i = 0; i < in_place; ++i)
      kernel.overwrites.push_back(
          {std::exchange(kernel.inputs[i], node.outputs[i]), node.outputs[i]});
    return kernel;
  }

  const Graph& graph_;
  const Target& target_;
  const Materialization& materialization_;
  // By group. Each value that is not inlined starts one, and the newer of two takes in the older.
  std::vector<Group> groups_;
  std::vector<std::vector<ValueId>> sources_;  // Those of the value that started it.
  Precedence order_;
  std::vector<int> group_of_;  // By value.
  // By node.
  std::vector<int> first_group_of_;
  std::vector<int> seen_by_;             // The latest group whose search for sources came by.
  std::vector<ValueId> pending_, both_;  // Kept between calls, for their memory.
};

}  // namespace

std::vector<Kernel> fuse(const Graph& graph, const Target& target, const FusionOptions& options) {
  Materialization materialization = choose_materialization(graph, target, options);
  std::vector<Kernel> kernels = Fusion(graph, target, materialization, options).kernels();
  if (options.loops && options.recomputing && recompute(graph, target, kernels, materialization))
    kernels = Fusion(graph, target, materialization, options).kernels();
  finish_padded_buffers(graph, materialization, kernels);
  return kernels;
}

}  // namespace surefit
