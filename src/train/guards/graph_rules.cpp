#include <fmt/format.h>

#include <algorithm>

#include "train/guards/rules.h"

namespace surefit::guards {
namespace {

using Part = Site::Part;

std::int64_t softmax_width(const Graph& graph, const Node& softmax) {
  return graph.type(softmax.inputs[0]).shape[softmax.attrs.axes[0]];
}

void find_double_softmax(const Anatomy& step, Findings& found) {
  const Graph& graph = step.graph();
  for (const Objective& loss : step.objectives()) {
    if (!loss.from_logits || !is_one_of(loss.output, {"softmax", "sigmoid"})) continue;
    found.push_back(
        {"double-softmax", Severity::Warning,
         fmt::format("{} ends in a {}, but {} takes logits and normalises its output "
                     "again, which flattens the gradients",
                     to_string(loss.output->site), loss.output->op->name, to_string(loss.site)),
         "remove the last activation, or set from_logits to false"});
  }
  for (const Node& node : graph.nodes) {
    if (!is_one_of(&node, {"softmax", "log_softmax"})) continue;
    if (!is_in(node, Part::Layer) && !is_in(node, Part::Loss)) continue;
    const Node* inner = graph.producer(step.origin(node.inputs[0]));
    if (!is_one_of(inner, {"softmax"}) || inner->attrs.axes != node.attrs.axes) continue;
    found.push_back({"double-softmax", Severity::Warning,
                     fmt::format("{} takes a softmax of the softmax in {}, so no prediction can "
                                 "be confident",
                                 to_string(node.site), to_string(inner->site)),
                     "keep only one of the two"});
  }
}

void find_single_unit_softmax(const Anatomy& step, Findings& found) {
  for (const Node& node : step.graph().nodes) {
    if (!is_one_of(&node, {"softmax"}) || !is_in(node, Part::Layer)) continue;
    if (softmax_width(step.graph(), node) != 1) continue;
    // Attention over one key, or a gate over one expert, is as it should be.
    const bool is_output = std::ranges::count(step.objectives(), &node, &Objective::output) > 0;
    if (!is_output && node.site->kind != "Dense") continue;
    found.push_back(
        {"single-unit-softmax", Severity::Warning,
         fmt::format("{} takes a softmax over one unit, which is always 1", to_string(node.site)),
         "use a sigmoid with binary_crossentropy, or give each class a unit"});
  }
}

void find_outer_broadcast(const Anatomy& step, Findings& found) {
  const Graph& graph = step.graph();
  const std::int64_t rows = step.batch_size();
  for (const Node& node : graph.nodes) {
    if (node.site != nullptr && !is_in(node, Part::Loss)) continue;
    if (rows == 1 || !is_one_of(&node, {"add", "subtract", "multiply", "divide"})) continue;
    const ValueId a = node.inputs[0];
    const ValueId b = node.inputs[1];
    const auto crosses = [&](ValueId flat, ValueId column) {
      return graph.type(flat).shape == Shape{rows} && graph.type(column).shape == Shape{rows, 1};
    };
    // A ranking loss means to compare predictions with predictions, and labels with labels.
    if (!(crosses(a, b) || crosses(b, a)) || !step.depends_on_batch(a) ||
        !step.depends_on_batch(b) || step.depends_on_weights(a) == step.depends_on_weights(b)) {
      continue;
    }
    found.push_back({"loss-mismatch", Severity::Warning,
                     fmt::format("{0} broadcasts [{1}] against [{1}, 1] to [{1}, {1}], so every "
                                 "prediction meets every row's label",
                                 to_string(node.site), rows),
                     "reshape the labels to the shape of the predictions"});
  }
}

void find_missing_activation(const Anatomy& step, Findings& found) {
  for (const Objective& loss : step.objectives()) {
    if (loss.kind == Notes::Kind::Regression || loss.from_logits) continue;
    const Node* last = loss.output;
    if (is_one_of(last, {"add"})) last = step.graph().producer(step.origin(last->inputs[0]));
    if (!is_product(last) && !is_one_of(loss.output, {"relu", "tanh", "log_softmax"})) continue;
    const char* wanted = loss.kind == Notes::Kind::Binary ? "sigmoid" : "softmax";
    found.push_back({"loss-mismatch", Severity::Warning,
                     fmt::format("{} takes probabilities, but {} ends in no {}",
                                 to_string(loss.site), to_string(loss.output->site), wanted),
                     fmt::format("end the model with a {}, or with no activation and set "
                                 "from_logits to true",
                                 wanted)});
  }
}

/// The values that are zero whatever the batch and the variables hold.
std::vector<bool> zeros_of(const Graph& graph) {
  std::vector<bool> zero(graph.values.size());
  for (std::size_t id = 0; id < zero.size(); ++id) {
    if (graph.values[id].origin != Value::Origin::Constant) continue;
    const Tensor& constant = graph.constants[graph.values[id].index];
    zero[id] = constant.size() == 1 && !constant.device().is_gpu() && numbers_of(constant)[0] == 0;
  }
  const auto is_zero = [&](ValueId id) -> bool { return zero[id]; };
  for (const Node& node : graph.nodes) {
    bool result = false;
    if (is_one_of(&node, {"multiply", "matmul", "conv"})) {
      result = is_zero(node.inputs[0]) || is_zero(node.inputs[1]);
    } else if (is_one_of(&node, {"where"})) {
      result = is_zero(node.inputs[1]) && is_zero(node.inputs[2]);
    } else if (is_one_of(&node, {"divide"})) {
      result = is_zero(node.inputs[0]);
    } else if (is_one_of(&node, {"add", "subtract", "negate", "sum", "cast", "reshape", "transpose",
                                 "broadcast_to", "slice", "pad", "windows", "concatenate"})) {
      result = std::ranges::all_of(node.inputs, is_zero);
    }
    zero[node.outputs[0]] = result;
  }
  return zero;
}

void find_zero_gradients(const Anatomy& step, Findings& found) {
  constexpr std::size_t kMostNamed = 6;
  const std::vector<bool> zero = zeros_of(step.graph());
  const std::vector<Notes::Gradient>& gradients = step.notes().gradients;
  const auto flows = [&](const Notes::Gradient& gradient) {
    return gradient.connected && (gradient.value < 0 || !zero[gradient.value]);
  };
  std::vector<std::string> names;
  for (const Notes::Gradient& gradient : gradients) {
    // A step may have several losses, and one that reaches the weight is enough.
    const auto feeds_it = [&](const Notes::Gradient& other) {
      return other.weight.same_as(gradient.weight) && flows(other);
    };
    if (flows(gradient) || std::ranges::any_of(gradients, feeds_it)) continue;
    names.push_back(fmt::format("\"{}\"", gradient.weight.name()));
  }
  if (names.empty()) return;
  if (names.size() > kMostNamed) {
    const std::string rest = fmt::format("and {} more", names.size() - kMostNamed);
    names.resize(kMostNamed);
    names.push_back(rest);
  }
  found.push_back({"no-gradient", Severity::Warning,
                   fmt::format("some weights get zero gradients whatever the data, and cannot "
                               "learn: {}",
                               fmt::join(names, ", ")),
                   "look for an unused layer, or for stop_gradient, round, argmax or a cast to "
                   "integers on the way to the loss; if it is meant, make them not trainable"});
}

void find_slow_dtype(const Anatomy& step, Findings& found) {
  for (const Node& node : step.graph().nodes) {
    if (!is_product(&node) || step.graph().type(node.outputs[0]).dtype != DType::Float64) continue;
    found.push_back({"slow-dtype", Severity::Warning,
                     fmt::format("{} multiplies matrices in float64, which can be 100 times "
                                 "slower than in float32",
                                 to_string(node.site)),
                     "give the layers the dtype float32, unless the precision is needed"});
    return;
  }
}

}  // namespace

Findings judge_graph(const Anatomy& step) {
  Findings found;
  find_double_softmax(step, found);
  find_single_unit_softmax(step, found);
  find_outer_broadcast(step, found);
  find_missing_activation(step, found);
  find_zero_gradients(step, found);
  find_slow_dtype(step, found);
  return found;
}

}  // namespace surefit::guards
