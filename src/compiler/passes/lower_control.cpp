#include <algorithm>
#include <utility>

#include "compiler/passes/passes.h"
#include "compiler/passes/split_carries.h"
#include "compiler/sizes.h"
#include "compiler/spmd/collectives.h"
#include "control/closure.h"
#include "control/operations.h"
#include "ir/rewrite.h"
#include "ops/custom_op.h"
#include "ops/indexing.h"
#include "ops/layout.h"
#include "ops/promotion.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

// Past this, more iterations in a loop's body gain too little for the longer compile.
constexpr std::int64_t kMostNodesInABody = 2400;
// A row of an output up to this size is written a second time sooner than it would end a row chain.
constexpr std::int64_t kSmallRow = 1 << 15;

/// Makes the scalars depend on the choice, which under loss scaling is known only after the last
/// gradient. An update that did not wait for it would store the new moments, to select them later.
Tensors waiting_for(const Tensor& is_taken, Tensors inputs) {
  for (Tensor& input : inputs) {
    if (input.rank() == 0 && is_floating(input.dtype())) input = where(is_taken, input, 1);
  }
  return inputs;
}

class ControlLowering {
 public:
  ControlLowering(const Target& target, bool is_shared) : target_(target), is_shared_(is_shared) {}

  Graph lowered(Graph graph) const {
    const auto is_control = [](const Node& node) { return node.op->kind == OpKind::Control; };
    rewrite_where(graph, is_control, [&](Trace&, const Node& node, const Tensors& inputs) {
      return is_control(node) ? std::optional(call(node, inputs)) : std::nullopt;
    });
    return graph;
  }

 private:
  Tensors call(const Node& node, const Tensors& inputs) const {
    if (node.op == &kIf) return branch(node.attrs.as<BranchAttrs>(), inputs);
    if (node.op == &kScan) return scan(node.attrs.as<LoopAttrs>(), inputs);
    if (node.op == &kWhile) return loop_with_split_carries(node.attrs.as<LoopAttrs>(), inputs);
    if (node.op != &kRemat && node.op != &kCallApart)
      return invoke_all(*node.op, inputs, node.attrs);
    const Graph& body = *node.attrs.as<CallAttrs>().body;
    if (node.op == &kRemat || is_shared_) return inlined(body, inputs);
    return invoke_all(
        kRepeat, inputs,
        LoopAttrs{
            .body = Subgraph(with_result_arguments(body)), .length = 1, .fills_outputs = true});
  }

  Tensors inlined(const Graph& body, const Tensors& arguments) const {
    return replay(body, arguments,
                  [&](const Node& node, const Tensors& inputs) { return call(node, inputs); });
  }

  /// Whether to compute all branches and select among their results. That costs less than asking
  /// the device for the index if they are light, or if they are an optimizer's updates, which then
  /// stay in place. Several devices can share only straight code.
  bool selects(const std::vector<Graph>& branches, bool updates_weights) const {
    double elements = 0;
    bool multiplies = false;
    for (const Graph& expanded : branches) {
      for (const Node& node : expanded.nodes) {
        const OpKind kind = node.op->kind;
        if (kind == OpKind::Control || is_custom(*node.op)) return false;
        if (kind == OpKind::Reshape || kind == OpKind::View) continue;
        multiplies = multiplies || kind == OpKind::Matmul || kind == OpKind::Native;
        auto size = static_cast<double>(expanded.type(node.outputs[0]).size());
        if (kind == OpKind::Matmul)
          size *= 1 + static_cast<double>(gemm_size(expanded, node).k_size) / 16;
        if (kind == OpKind::Reduce)
          size = static_cast<double>(expanded.type(node.inputs[0]).size());
        elements += kind == OpKind::Native ? 64 * size : size;
      }
    }
    return is_shared_ || (updates_weights && !multiplies) || elements <= target_.cost_of_a_branch();
  }

  Tensors branch(const BranchAttrs& attrs, const Tensors& inputs) const {
    if (attrs.is_lowered) return invoke_all(kIf, inputs, attrs);
    std::vector<Graph> branches;
    for (const Subgraph& each : attrs.branches) branches.push_back(expand(lowered(*each), target_));
    if (!selects(branches, attrs.updates_weights)) {
      BranchAttrs kept{.updates_weights = attrs.updates_weights, .is_lowered = true};
      for (Graph& each : branches) kept.branches.emplace_back(std::move(each));
      return invoke_all(kIf, inputs, kept);
    }
    Tensors results;
    for (int number = 0; number < std::ssize(branches); ++number) {
      const Tensor is_taken = equal(inputs[0], number);
      const Tensors given = attrs.updates_weights ? waiting_for(is_taken, inputs) : inputs;
      // An index is the only thing that can fail in a branch that is not taken.
      const Tensors own = replay(branches[number], given, [&](const Node& node, Tensors operands) {
        if (node.op->kind == OpKind::Elementwise && node.op->scalar == ScalarOp::CheckIndex)
          operands[0] = where(is_taken, operands[0], 0);
        return invoke_all(*node.op, operands, node.attrs);
      });
      results.resize(own.size());
      for (std::size_t i = 0; i < own.size(); ++i)
        results[i] = number == 0 ? own[i] : where(is_taken, own[i], results[i]);
    }
    return results;
  }

  Tensors unrolled(const LoopAttrs& loop, Tensors arguments) const {
    const Tensors inputs = arguments;
    std::vector<Tensors> columns(loop.body->results.size() - loop.carried);
    for (std::int64_t step = 0; step < loop.length; ++step) {
      const std::int64_t row = loop.reverse ? loop.length - 1 - step : step;
      for (int i = loop.carried; i < loop.carried + loop.sliced; ++i)
        arguments[i] = squeeze(narrow(inputs[i], 0, row, 1), 0);
      const Tensors results = inlined(*loop.body, arguments);
      std::copy_n(results.begin(), loop.carried, arguments.begin());
      for (std::size_t i = 0; i < columns.size(); ++i)
        columns[i].push_back(results[loop.carried + i]);
    }
    arguments.resize(loop.carried);
    for (Tensors& column : columns) {
      if (loop.reverse) std::ranges::reverse(column);
      arguments.push_back(stack(column));
    }
    return arguments;
  }

  /// Runs `count` iterations of a scan, from number `first` on. `state` has its outputs so far.
  Tensors iterate(const LoopAttrs& loop, const Tensors& inputs, Tensors state, const Tensor& first,
                  int count) const {
    const auto row_of = [&](int step) {
      return loop.reverse ? static_cast<std::int32_t>(loop.length - 1 - step) - first
                          : first + step;
    };
    std::vector<Tensors> waiting(state.size());
    Tensors arguments = inputs;
    for (int step = 0; step < count; ++step) {
      std::copy_n(state.begin(), loop.carried, arguments.begin());
      for (int i = loop.carried; i < loop.carried + loop.sliced; ++i)
        arguments[i] = gather_unchecked(inputs[i], row_of(step));
      const Tensors results = inlined(*loop.body, arguments);
      std::copy_n(results.begin(), loop.carried, state.begin());
      for (std::size_t i = loop.carried; i < results.size(); ++i) {
        Tensors& rows = waiting[i];
        rows.insert(loop.reverse ? rows.begin() : rows.end(), results[i]);
        if (count > 2 && step + 1 < count && results[i].size() <= kSmallRow) continue;
        const int lowest = loop.reverse ? step : step + 1 - static_cast<int>(rows.size());
        state[i] = update_slice(state[i], row_of(lowest), stack(std::exchange(rows, {})), 0);
      }
    }
    return state;
  }

  /// How many iterations the loop's body holds. Those that are left over are compiled too.
  int iterations_together(const LoopAttrs& loop) const {
    const std::int64_t nodes = std::max<std::int64_t>(std::ssize(loop.body->nodes), 1);
    const auto most = static_cast<int>(
        std::clamp<std::int64_t>(kMostNodesInABody / nodes, 1, target_.iterations_in_a_body()));
    int best = most;
    for (int count = most; count > most / 2 && loop.length > most; --count) {
      if (loop.length % count < loop.length % best) best = count;
    }
    return best;
  }

  Tensors scan(const LoopAttrs& loop, const Tensors& inputs) const {
    const int together = iterations_together(loop);
    if (is_shared_ || loop.length < std::max(2 * together - 1, 3)) return unrolled(loop, inputs);
    const Tensors counted = concatenated({{scalar_of({}, DType::Int32)}, inputs});
    const Types outputs = kScan.infer({}, loop);
    Types types = types_of(counted);
    types.insert(types.end(), outputs.begin() + loop.carried, outputs.end());
    const auto body = [&](const Tensors& given) {
      const Tensors state =
          concatenated({part_of(given, 1, loop.carried),
                        part_of(given, counted.size(), given.size() - counted.size())});
      return concatenated(
          {{given[0] + together},
           iterate(loop, part_of(given, 1, inputs.size()), state, given[0], together)});
    };
    const Tensors after = invoke_all(kRepeat, counted,
                                     LoopAttrs{.body = Subgraph(trace(body, types)),
                                               .carried = loop.carried + 1,
                                               .length = loop.length / together,
                                               .fills_outputs = true});
    return iterate(loop, inputs, part_of(after, 1, outputs.size()), after[0],
                   static_cast<int>(loop.length % together));
  }

  const Target& target_;
  bool is_shared_;
};

}  // namespace

Graph lower_control(Graph graph, const Target& target) {
  const bool is_shared = communicator_of(graph) != nullptr;
  return ControlLowering(target, is_shared).lowered(std::move(graph));
}

}  // namespace surefit
