#include "export/traces.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "compiler/passes/passes.h"
#include "core/errors.h"
#include "ops/whole.h"
#include "surefit/layers.h"

namespace surefit::exporting {
namespace {

// Unrelated sizes must not happen to follow one another, nor equal a model's own, so these are
// irregular. A model may need a least or a greatest size, or a multiple of a power of two.
constexpr std::size_t kTraces = 5;
using Family = std::array<std::int64_t, kTraces>;
constexpr std::array<std::int64_t, kTraces + 1> kBatches{23, 29, 41, 19, 34, 11};
constexpr Family kLengths{37, 46, 53, 76, 99};
constexpr Family kSides{230, 241, 268, 307, 351};
constexpr Family kMultiples{256, 384, 640, 896, 1408};
constexpr Family kShort{11, 13, 14, 15, 17};
constexpr Family kTiny{3, 4, 5, 6, 7};
// One more trace, as long as the model allows, shows whether long inputs are treated otherwise.
constexpr std::array<std::int64_t, 5> kLongest{4099, 1031, 503, 251, 113};

/// Which of the axes that vary, other than the batch's, must have the same size.
enum class Ties { None, SamePosition, All };

class Differs : public InputError {
 public:
  using InputError::InputError;
};

/// The inputs' types, where `size_of` gives the size of each group of tied axes by its number.
template <class SizeOf>
Types sized(Types inputs, std::int64_t batch, Ties ties, const SizeOf& size_of) {
  std::size_t count = 0;
  for (TensorType& input : inputs) {
    for (std::size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (input.shape[axis] != kAnySize) continue;
      input.shape[axis] = axis == 0            ? batch
                          : ties == Ties::None ? size_of(count++)
                                               : size_of(ties == Ties::All ? 0 : axis - 1);
    }
  }
  return inputs;
}

Graph trace_once(const TensorFunction& function, const Types& types) {
  Graph graph = trace(function, types);
  const std::vector<bool> live = live_values(graph, graph.results);
  for (State& state : graph.states) {
    if (state.changes() && live[state.before]) {
      const Node* update = graph.producer(state.after);
      fail<Differs>(
          "{} cannot be exported: it reads and then assigns the variable \"{}\", as a stateful or "
          "a random layer does, but an ONNX model keeps nothing between calls",
          update != nullptr && update->site != nullptr ? to_string(update->site) : "the model",
          state.variable.name());
    }
    state.after = state.before;
  }
  return drop_dead(std::move(graph));
}

std::size_t count_free_axes(const Types& inputs) {
  std::size_t count = 0;
  for (const TensorType& input : inputs) {
    if (!input.shape.empty())
      count += std::count(input.shape.begin() + 1, input.shape.end(), kAnySize);
  }
  return count;
}

std::optional<Graph> longest_trace(const TensorFunction& function, const Types& inputs,
                                   const Family& family, Ties ties) {
  const std::int64_t unit = family == kMultiples ? 128 : 1;
  for (const std::int64_t length : kLongest) {
    if (length <= family.back()) break;
    const auto size_of = [&](std::size_t group) {
      return round_up(length, unit) - unit * static_cast<std::int64_t>(group * (group + 2));
    };
    try {
      return trace_once(function, sized(inputs, kBatches.back(), ties, size_of));
    } catch (const InputError&) {
      continue;  // The model has a limit, such as a table of positions.
    }
  }
  return std::nullopt;
}

std::vector<Graph> trace_family(const TensorFunction& function, const Types& inputs,
                                const Family& family, Ties ties) {
  std::vector<Graph> graphs;
  for (std::size_t i = 0; i < kTraces; ++i) {
    // Each round of five groups goes through the family by another stride.
    const auto size_of = [&](std::size_t group) {
      return family[(i * (1 + group / kTraces % 4) + group) % kTraces];
    };
    graphs.push_back(trace_once(function, sized(inputs, kBatches[i], ties, size_of)));
    require_same_operations({&graphs[0], &graphs.back()});
  }
  if (count_free_axes(inputs) == 0) return graphs;
  if (std::optional<Graph> longest = longest_trace(function, inputs, family, ties)) {
    graphs.push_back(std::move(*longest));
    require_same_operations({&graphs[0], &graphs.back()});
  }
  return graphs;
}

/// Where a value comes from. Constants all count as one, since equal ones are merged.
std::tuple<Value::Origin, int, std::ptrdiff_t, DType, std::size_t> source_of(const Graph& graph,
                                                                             ValueId id) {
  const Value& value = graph.values[id];
  const Node* node = graph.producer(id);
  return {value.origin, value.origin == Value::Origin::Constant ? 0 : value.index,
          node != nullptr ? std::ranges::find(node->outputs, id) - node->outputs.begin() : 0,
          value.type.dtype, value.type.shape.size()};
}

[[noreturn]] void refuse_difference(const Node* node) {
  fail<Differs>(
      "{} cannot be exported: {} with the size of an axis that may vary; give that axis a fixed "
      "size",
      node != nullptr && node->site != nullptr ? to_string(node->site) : "the model",
      node != nullptr ? fmt::format("its operations, from {} on, change", node->op->name)
                      : "its outputs change");
}

}  // namespace

void refuse_node(const Node& node, std::string_view reason) {
  fail("{} cannot be exported: its operation {} {}",
       node.site != nullptr ? to_string(node.site) : "the model", node.op->name, reason);
}

std::vector<Subgraph> subgraph_of_each(const std::vector<const Node*>& nodes, std::size_t index) {
  std::vector<Subgraph> subgraphs;
  subgraphs.reserve(nodes.size());
  for (const Node* node : nodes) subgraphs.push_back(subgraphs_of(node->attrs).at(index));
  return subgraphs;
}

Graphs graphs_in(const std::vector<Subgraph>& subgraphs) {
  Graphs graphs;
  for (const Subgraph& each : subgraphs) graphs.push_back(&*each);
  return graphs;
}

Graphs graphs_in(const std::vector<Graph>& graphs) {
  Graphs pointers;
  for (const Graph& each : graphs) pointers.push_back(&each);
  return pointers;
}

void require_same_operations(const Graphs& graphs) {
  const Graph& first = *graphs[0];
  for (const Graph* other : graphs) {
    const auto correspond = [&](ValueId a, ValueId b) {
      return source_of(first, a) == source_of(*other, b);
    };
    for (std::size_t i = 0; i < std::max(first.nodes.size(), other->nodes.size()); ++i) {
      if (i == first.nodes.size()) refuse_difference(&other->nodes[i]);
      const Node& node = first.nodes[i];
      if (i == other->nodes.size()) refuse_difference(&node);
      const Node& twin = other->nodes[i];
      // The longer trace has the operation that the other lacks.
      if (node.op != twin.op || !std::ranges::equal(node.inputs, twin.inputs, correspond))
        refuse_difference(other->nodes.size() > first.nodes.size() ? &twin : &node);
      if (node.op->kind != OpKind::Control) continue;
      for (std::size_t inner = 0; inner < subgraphs_of(node.attrs).size(); ++inner)
        require_same_operations(graphs_in(subgraph_of_each({&node, &twin}, inner)));
    }
    if (!std::ranges::equal(first.results, other->results, correspond)) refuse_difference(nullptr);
  }
}

std::vector<Graph> trace_at_many_sizes(const TensorFunction& function, const Types& inputs) {
  const ExportScope scope;
  const std::size_t free_axes = count_free_axes(inputs);
  const bool has_images =
      std::ranges::any_of(inputs, [](const TensorType& input) { return input.shape.size() > 3; });
  std::vector families{kLengths, kSides, kMultiples, kShort, kTiny};
  if (has_images) std::rotate(families.begin(), families.begin() + 1, families.begin() + 3);
  std::string failure;
  for (const Ties ties : {Ties::None, Ties::SamePosition, Ties::All}) {
    for (const Family& family : families) {
      try {
        return trace_family(function, inputs, family, ties);
      } catch (const Differs&) {
        throw;
      } catch (const InputError& error) {
        if (failure.empty()) failure = error.what();
      }
      if (free_axes == 0) break;
    }
    if (free_axes < 2) break;
  }
  fail("the model cannot be exported, because tracing it failed: {}", failure);
}

}  // namespace surefit::exporting
