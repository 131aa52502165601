#include <algorithm>

#include "compiler/fusion/fuse.h"
#include "compiler/fusion/lower.h"
#include "compiler/fusion/padded_buffers.h"
#include "compiler/sizes.h"
#include "core/dtypes.h"
#include "ops/scatter.h"

namespace surefit {
namespace {

// A longer chain of inlined nodes is cut, which bounds a kernel's size and the recursion here.
constexpr int kDeepest = 48;
// The most operations that are worth repeating in every kernel that needs their result.
constexpr int kCheapOperations = 8;
constexpr int kNotCheap = kCheapOperations + 1;

bool only_indexes(OpKind kind) {
  return kind == OpKind::Reshape || kind == OpKind::View || kind == OpKind::Iota;
}

bool widens(const Graph& graph, const Node& node) {
  return node.op->kind == OpKind::Elementwise && node.op->scalar == ScalarOp::Cast &&
         is_half(graph.type(node.inputs[0]).dtype) &&
         graph.type(node.outputs[0]).dtype == DType::Float32;
}

/// For each value, the operations that compute it from the graph's inputs, up to kNotCheap. The
/// cheap ones, such as a gathered and rescaled batch, have no earlier kernel to ride along with.
std::vector<int> costs_from_inputs(const Graph& graph) {
  std::vector<int> costs(graph.values.size(), 0);
  for (const Node& node : graph.nodes) {
    const OpKind kind = node.op->kind;
    const bool quick =
        kind == OpKind::Gather || (kind == OpKind::Elementwise && is_quick(node.op->scalar));
    int cost = only_indexes(kind) ? 0 : quick ? 1 : kNotCheap;
    int whole_inputs = 0;
    for (const ValueId input : node.inputs) {
      cost += costs[input];
      whole_inputs += elements_of(graph, input) >= elements_of(graph, node.outputs[0]) &&
                              elements_of(graph, input) > 1
                          ? 1
                          : 0;
    }
    // Repeating an operation on two whole tensors would double what each user reads.
    if (kind == OpKind::Elementwise && whole_inputs > 1) cost = kNotCheap;
    if (node.op == &kWidenRows) cost = 0;  // It is stored, and is the batch as much as an input is.
    for (const ValueId output : node.outputs) costs[output] = std::min(cost, kNotCheap);
  }
  return costs;
}

/// Whether a kernel reads some element of input `position` more than once.
bool rereads(const Graph& graph, const Node& node, std::size_t position) {
  switch (node.op->kind) {
    case OpKind::Matmul:
    case OpKind::Concatenate: return true;
    case OpKind::Update: return false;
    case OpKind::Gather:
      return position == 0 ||
             elements_of(graph, node.outputs[0]) > elements_of(graph, node.inputs[1]);
    default: return elements_of(graph, node.inputs[position]) < elements_of(graph, node.outputs[0]);
  }
}

/// A 16-bit matmul has no other kernel, though a replica's share of it may be small.
bool is_in_large_tiles(const GemmSize& size, const Target& target) {
  return target.uses_large_tiles(size) || (size.is_half && !target.uses_library(size));
}

ValueId under_views(const Graph& graph, ValueId value, const std::vector<bool>& is_view) {
  while (is_view[value]) value = graph.producer(value)->inputs[0];
  return value;
}

/// Pins what a matmul that nothing is fused into reads: the tensor under an operand's views if a
/// BLAS could read through them, or else the operand itself.
void pin_operands(const Graph& graph, const Node& product, const Materialization& views,
                  Materialization& materialization) {
  const Kernel kernel = lower_operands(graph, product, views);
  const std::array matrices{as_strided_matrix(kernel, kernel.left, kRow, kK),
                            as_strided_matrix(kernel, kernel.right, kK, kColumn)};
  for (std::size_t side = 0; side < 2; ++side) {
    const std::optional<StridedMatrix>& matrix = matrices[side];
    materialization.is_pinned[matrix ? matrix->buffer : graph.storage(product.inputs[side])] = true;
  }
}

/// Large tiles copy an operand faster than they compute it, so one that they read many times, such
/// as a layer's weights in 16 bits, is stored however cheap it is.
void pin_reread_operands(const Graph& graph, const Node& product, const Target& target,
                         const std::vector<bool>& is_view, Materialization& materialization) {
  const GemmSize size = gemm_size(graph, product);
  if (!target.uses_large_tiles(size)) return;
  for (std::size_t side = 0; side < 2; ++side) {
    if (!target.reads_once(side == 0 ? size.columns : size.rows))
      materialization.is_pinned[under_views(graph, product.inputs[side], is_view)] = true;
  }
}

/// A kernel cannot overwrite a tensor that it reads. So if anything else reads that tensor, the new
/// part may have to be stored first.
void pin_update(const Graph& graph, const Node& update, const std::vector<int>& readers,
                Materialization& materialization) {
  const ValueId whole = graph.storage(update.inputs[1]);
  materialization.is_pinned[update.outputs[0]] = materialization.is_pinned[whole] = true;
  if (readers[whole] > 1) materialization.is_pinned[graph.storage(update.inputs[0])] = true;
}

/// A library adds a bias to its matmul for nothing, if it finds that in memory.
void pin_bias(const Graph& graph, const Node& node, const Target& target,
              const std::vector<int>& readers, Materialization& materialization) {
  if (!adds_bias(graph, node)) return;
  const ValueId product = graph.storage(node.inputs[0]);
  if (readers[product] > 1 || !target.uses_library(gemm_size(graph, *graph.producer(product))))
    return;
  materialization.is_pinned[product] = false;
  materialization.is_pinned[graph.storage(node.inputs[1])] = true;
  materialization.is_alone[node.outputs[0]] = materialization.is_pinned[node.outputs[0]] = true;
}

void pin(const Graph& graph, const Target& target, const FusionOptions& options,
         Materialization& materialization) {
  for (const ValueId result : graph.results)
    materialization.is_pinned[graph.storage(result)] = true;
  for (const State& state : graph.states)
    materialization.is_pinned[graph.storage(state.after)] = true;
  // Whatever outlasts the run has a reader outside it.
  std::vector<int> readers(materialization.is_pinned.begin(), materialization.is_pinned.end());
  for (const Node& node : graph.nodes) {
    if (node.op->kind == OpKind::Reshape) continue;
    for (const ValueId input : node.inputs) ++readers[graph.storage(input)];
  }
  Materialization views{.is_inlined = std::vector<bool>(graph.values.size())};
  std::vector<bool>& is_view = views.is_inlined;
  for (const Node& node : graph.nodes) {
    const OpKind kind = node.op->kind;
    is_view[node.outputs[0]] = kind == OpKind::Reshape || kind == OpKind::View;
    if (overlaps(graph, node)) {
      // Whatever is under the windows would otherwise be computed again for every tap.
      materialization.is_pinned[under_views(graph, node.inputs[0], is_view)] = true;
    }
    if (kind == OpKind::Matmul) pin_reread_operands(graph, node, target, is_view, materialization);
    if (kind == OpKind::Update) pin_update(graph, node, readers, materialization);
    if (options.loops && options.matmuls) pin_bias(graph, node, target, readers, materialization);
    if (is_opaque(kind)) {
      for (const ValueId input : node.inputs)
        materialization.is_pinned[graph.storage(input)] = true;
    } else if (kind == OpKind::Matmul &&
               (!options.matmuls || target.uses_library(gemm_size(graph, node)))) {
      pin_operands(graph, node, views, materialization);
    } else {
      continue;
    }
    for (const ValueId output : node.outputs)
      materialization.is_alone[output] = materialization.is_pinned[output] = true;
  }
}

void find_padded_buffers(const Graph& graph, Materialization& materialization) {
  for (const Node& node : graph.nodes) {
    const ValueId value = node.outputs[0];
    materialization.is_padded_buffer[value] =
        materialization.is_pinned[value] && can_pad_in_place(graph, node);
  }
  // A variable's new value has one writer, which may then take the old one's place.
  for (const State& state : graph.states)
    materialization.is_padded_buffer[graph.storage(state.after)] = false;
}

}  // namespace

bool is_quick(ScalarOp op) {
  switch (op) {
    case ScalarOp::Add:
    case ScalarOp::Subtract:
    case ScalarOp::Multiply:
    case ScalarOp::Maximum:
    case ScalarOp::Minimum:
    case ScalarOp::Equal:
    case ScalarOp::NotEqual:
    case ScalarOp::Less:
    case ScalarOp::LessEqual:
    case ScalarOp::Select:
    case ScalarOp::Cast:
    case ScalarOp::CheckIndex: return true;
    default: return false;
  }
}

Materialization choose_materialization(const Graph& graph, const Target& target,
                                       const FusionOptions& options) {
  const std::size_t count = graph.values.size();
  const std::vector<bool> none(count);
  Materialization materialization{none, none, none, none, none};
  pin(graph, target, options, materialization);
  if (options.padded_buffers) find_padded_buffers(graph, materialization);

  // From the results backwards: how often each element would be computed if its value were
  // inlined (1, or 2 for more), and below how many inlined nodes.
  const std::vector<int> costs = costs_from_inputs(graph);
  std::vector<int> repeats(count, 0);
  std::vector<int> depths(count, 0);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const ValueId value = node->outputs[0];
    const OpKind kind = node->op->kind;
    const bool computable = kind != OpKind::Reduce && kind != OpKind::Matmul && !is_opaque(kind);
    const bool worthwhile = only_indexes(kind) ||
                            (target.widens_freely() && widens(graph, *node)) ||
                            repeats[value] == 1 || costs[value] <= kCheapOperations;
    const bool inlined =
        kind == OpKind::Reshape || (options.loops && computable && worthwhile &&
                                    !materialization.is_pinned[value] && depths[value] < kDeepest);
    materialization.is_inlined[value] = inlined;
    materialization.is_in_large_tiles[value] =
        kind == OpKind::Matmul && is_in_large_tiles(gemm_size(graph, *node), target);
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      const ValueId input = node->inputs[i];
      if (i > 0 && input == node->inputs[i - 1]) continue;  // As in x * x.
      const bool twice = !materialization.is_padded_buffer[value] && rereads(graph, *node, i);
      repeats[input] = std::min(2, repeats[input] + (twice ? 2 : inlined ? repeats[value] : 1));
      if (inlined) depths[input] = std::max(depths[input], depths[value] + 1);
    }
  }
  return materialization;
}

}  // namespace surefit
