// Left alone, fusion stores every value that another kernel uses: half a dozen float32 tensors for
// the gradient of one GELU. Yet all of them follow from one. So for each kernel, a minimum cut of
// its element-wise graph finds the fewest bytes from which the other kernels can get what they
// need.

#include <algorithm>
#include <limits>
#include <map>

#include "compiler/fusion/fuse.h"

namespace surefit {
namespace {

// What is broadcast to this many elements costs next to nothing to read.
constexpr std::int64_t kWidelyShared = 8;
// A smaller operand of a GEMM comes from a cache.
constexpr std::int64_t kLeastComputedOperand = 1 << 22;
// The most operations, one after another, by which a kernel computes a value again.
constexpr int kLongestRecomputation = 192;

/// A flow network, whose node 0 is the source and node 1 the sink.
class Network {
 public:
  static constexpr int kSource = 0, kSink = 1;
  static constexpr int kUnlimited = std::numeric_limits<int>::max() / 2;

  int add_node() {
    room_.emplace_back();
    return static_cast<int>(room_.size()) - 1;
  }

  void connect(int from, int to, int capacity) {
    room_[from][to] = std::min(room_[from][to] + capacity, kUnlimited);
    room_[to].try_emplace(from, 0);
  }

  /// Which nodes lie after the minimum cut that is nearest to the sink.
  std::vector<bool> after_cut() {
    std::vector<bool> reached;
    do {
      reached.assign(room_.size(), false);
    } while (pull(kSink, kUnlimited, reached) > 0);
    return reached;
  }

 private:
  /// Brings up to `most` more to `node` along one path, and says how much.
  int pull(int node, int most, std::vector<bool>& reached) {
    if (node == kSource) return most;
    reached[node] = true;
    for (auto& [from, back] : room_[node]) {
      int& room = room_[from][node];
      if (reached[from] || room == 0) continue;
      if (const int amount = pull(from, std::min(most, room), reached); amount > 0) {
        room -= amount;
        back += amount;
        return amount;
      }
    }
    return 0;
  }

  std::vector<std::map<int, int>> room_{2};
};

/// The cut for the `wanted` values, which one kernel stores.
class Cut {
 public:
  Cut(const Graph& graph, const std::vector<bool>& is_stored, std::vector<ValueId> wanted)
      : graph_(graph), is_stored_(is_stored), wanted_(std::move(wanted)) {
    for (const ValueId value : wanted_)
      network_.connect(exit_of(value), Network::kSink, Network::kUnlimited);
  }

  /// Whether anything changes.
  bool apply(Materialization& materialization) {
    const std::vector<bool> after = network_.after_cut();
    bool changed = false;
    for (const auto& [value, exit] : exits_) {
      if (!after[exit] || is_in_memory(value)) continue;
      const bool inlined = after[exit - 1];
      changed = changed || materialization.is_inlined[value] != inlined;
      materialization.is_inlined[value] = inlined;
    }
    return changed;
  }

 private:
  /// Each view of a stored value counts as one more, since it is read by itself: a window's taps
  /// are not cheaper than their sum.
  bool is_in_memory(ValueId value) const {
    const Node* node = graph_.producer(value);
    if (node == nullptr) return true;
    if (is_stored_[value]) return std::ranges::count(wanted_, value) == 0;
    return node->op->kind == OpKind::View &&
           graph_.type(node->inputs[0]).size() >= graph_.type(value).size() &&
           is_in_memory(graph_.storage(node->inputs[0]));
  }

  /// A value is an edge, from the node before its exit. Cutting it costs the bytes that move for
  /// each element.
  int exit_of(ValueId value) {
    while (!is_in_memory(value) && graph_.producer(value)->op->kind == OpKind::Reshape)
      value = graph_.producer(value)->inputs[0];
    if (const auto known = exits_.find(value); known != exits_.end()) return known->second;
    const int entry = network_.add_node();
    const int exit = exits_[value] = network_.add_node();
    const auto bytes = static_cast<int>(size_of(graph_.type(value).dtype));
    network_.connect(entry, exit, is_in_memory(value) ? bytes : 2 * bytes);
    const Node* node = graph_.producer(value);
    if (is_in_memory(value) ||
        (node->op->kind != OpKind::Elementwise && node->op->kind != OpKind::View)) {
      network_.connect(Network::kSource, entry, Network::kUnlimited);
      return exit;
    }
    for (const ValueId input : node->inputs) {
      const TensorType& type = graph_.type(input);
      if (type.size() >= 2 * graph_.type(value).size()) {
        // A small part of a value, such as one tap of a pooling, shares no bytes with the others.
        network_.connect(Network::kSource, entry, bytes);
      } else if (type.size() >= graph_.type(value).size()) {
        network_.connect(exit_of(input), entry, Network::kUnlimited);
      } else if (type.size() * kWidelyShared > graph_.type(value).size()) {
        network_.connect(Network::kSource, entry, static_cast<int>(size_of(type.dtype)));
      }
    }
    return exit;
  }

  const Graph& graph_;
  const std::vector<bool>& is_stored_;
  std::vector<ValueId> wanted_;
  Network network_;
  std::map<ValueId, int> exits_;
};

/// Each cut takes the other kernels' values to be stored, although their own cuts may inline them.
/// Along a long element-wise chain, every kernel would then compute it from its start. So at
/// intervals a value stays in memory.
void keep_checkpoints(const Graph& graph, const std::vector<bool>& was_inlined,
                      Materialization& materialization) {
  std::vector<int> depths(graph.values.size());
  for (const Node& node : graph.nodes) {
    const ValueId value = node.outputs[0];
    if (!materialization.is_inlined[value]) continue;
    int depth = 0;
    for (const ValueId input : node.inputs) depth = std::max(depth, depths[input]);
    if (!was_inlined[value] && depth >= kLongestRecomputation) {
      materialization.is_inlined[value] = false;
    } else {
      depths[value] = depth + (node.op->kind == OpKind::Reshape ? 0 : 1);
    }
  }
}

/// For each value, whether only quick operations lead to it from values that are stored.
std::vector<bool> quick_values(const Graph& graph, const std::vector<bool>& is_stored) {
  std::vector<bool> quick(graph.values.size(), true);
  for (const Node& node : graph.nodes) {
    const ValueId value = node.outputs[0];
    quick[value] = (node.op->kind != OpKind::Elementwise || is_quick(node.op->scalar)) &&
                   std::ranges::all_of(node.inputs, [&](ValueId input) {
                     return quick[input] || is_stored[input] ||
                            graph.type(input).size() * kWidelyShared <= graph.type(value).size();
                   });
  }
  return quick;
}

/// The elements that a kernel computes with one of its programs. Large tiles that read an operand
/// more than once have pinned it.
std::int64_t elements_from(const Kernel& kernel, const Program& program) {
  const auto [batch, rows, columns, k_size] = kernel.extents;
  if (&program == &kernel.body) return batch * rows * columns;
  return batch * (&program == &kernel.left ? rows : columns) * k_size;
}

}  // namespace

bool recompute(const Graph& graph, const Target& target, const std::vector<Kernel>& kernels,
               Materialization& materialization) {
  // A kernel that reads an element many times would compute it as often.
  std::vector<bool> must_stay = materialization.is_pinned;
  std::vector<bool> is_stored(graph.values.size());
  for (const Kernel& kernel : kernels) {
    for (const int value : kernel.writes()) is_stored[value] = true;
  }
  const std::vector<bool> quick = quick_values(graph, is_stored);
  for (const Kernel& kernel : kernels) {
    for (const Program* program : {&kernel.left, &kernel.right, &kernel.body}) {
      for (const Instruction& each : program->instructions) {
        if (each.code != Instruction::Code::Load) continue;
        const std::int64_t size = graph.type(each.buffer).size();
        // Work on an operand holds up the tensor cores, so it must be little and save much.
        const bool may_compute =
            program == &kernel.body ||
            (kernel.is_tiled && quick[each.buffer] && size >= kLeastComputedOperand);
        if (!may_compute || 2 * size <= elements_from(kernel, *program))
          must_stay[each.buffer] = true;
      }
    }
  }
  const std::vector<bool> was_inlined = materialization.is_inlined;
  bool changed = false;
  for (const Kernel& kernel : kernels) {
    std::vector<ValueId> wanted = kernel.writes();
    std::erase_if(wanted, [&](ValueId value) {
      return must_stay[value] || graph.producer(value)->op->kind != OpKind::Elementwise ||
             !target.recomputes(graph.type(value).size());
    });
    if (wanted.empty()) continue;
    changed = Cut(graph, is_stored, wanted).apply(materialization) || changed;
    // Later cuts must not count on reading what is now computed anew.
    for (const ValueId value : wanted) is_stored[value] = !materialization.is_inlined[value];
  }
  if (changed) keep_checkpoints(graph, was_inlined, materialization);
  return changed;
}

}  // namespace surefit
