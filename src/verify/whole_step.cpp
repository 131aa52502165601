#include "verify/whole_step.h"

#include <algorithm>
#include <optional>

#include "compiler/passes/passes.h"
#include "compiler/sizes.h"
#include "core/dtypes.h"
#include "fused/recurrent_kernels.h"
#include "ir/subgraph.h"
#include "ir/trace.h"
#include "surefit/ops.h"
#include "surefit/random.h"
#include "verify/check_plan.h"

namespace surefit::verify {
namespace {

// Either is some tens of milliseconds on one core.
constexpr double kMostMultiplications = 1e9;
constexpr double kMostElements = 3e7;
constexpr int kMostPerturbations = 16;

struct Effort {
  double multiplications = 0;
  double elements = 0;

  /// Counts `times` runs of an expanded graph.
  void add(const Graph& graph, double times) {
    for (const Node& node : graph.nodes) {
      if (node.op->kind == OpKind::Reshape) continue;
      if (node.op->kind == OpKind::Control) {
        constexpr double kUnknownIterations = 64;
        const auto* loop = node.attrs.find<LoopAttrs>();
        const double runs = loop == nullptr    ? 1
                            : loop->length < 0 ? kUnknownIterations
                                               : static_cast<double>(loop->length);
        for (const Subgraph& body : subgraphs_of(node.attrs))
          add(expand(*body, backend_for(Device::cpu()).target()), times * runs);
        continue;
      }
      const double size = times * static_cast<double>(graph.type(node.outputs[0]).size());
      elements += node.op->kind == OpKind::Update ? 0 : size;
      if (node.op->kind == OpKind::Matmul)
        multiplications += size * static_cast<double>(gemm_size(graph, node).k_size);
      // Of the native operations, the recurrent ones multiply by a matrix as wide as their output.
      if (is_recurrence(node.op))
        multiplications += 2 * size * static_cast<double>(graph.type(node.outputs[0]).shape.back());
    }
  }
};

bool is_affordable(const Graph& graph) {
  Effort effort;
  effort.add(graph, 1);
  return effort.multiplications <= kMostMultiplications && effort.elements <= kMostElements;
}

bool is_approximate(const OpDef& op) {
  return op.kind == OpKind::Elementwise && op.scalar >= ScalarOp::Exp && op.scalar <= ScalarOp::Erf;
}

/// The graph with noise wherever a device may round differently, of several times that size.
Graph perturbed(const Graph& graph, const Variable& key, const Variable& sign) {
  const bool has_halves =
      std::ranges::any_of(graph.values, [](const Value& each) { return is_half(each.type.dtype); });
  int draws = 0;
  const auto perturb = [&](const Tensor& x, double size) {
    if (!is_floating(x.dtype())) return x;
    const Tensor noise = random::uniform(key.value() + ++draws, x.shape(), -size, size);
    return cast(x * (noise * sign.value() + 1), x.dtype());
  };
  return rewrite(graph, [&](Trace&, const Node& node, Tensors inputs) -> std::optional<Tensors> {
    const OpDef& op = *node.op;
    if (is_approximate(op)) return Tensors{perturb(invoke(op, inputs, node.attrs), 0x1p-20)};
    const bool adds = op.kind == OpKind::Matmul || is_opaque(op.kind) ||
                      (op.kind == OpKind::Reduce && op.scalar == ScalarOp::Add);
    if (!adds) return std::nullopt;
    for (Tensor& input : inputs) input = perturb(input, has_halves ? 0x1p-6 : 0x1p-9);
    return invoke_all(op, inputs, node.attrs);
  });
}

/// The reference leaves out the sharing of memory too, which is one of the passes under test.
CompileOptions unshared() {
  CompileOptions options = without_fusion();
  options.disabled_passes.emplace_back("share-memory");
  return options;
}

/// The step on the CPU, with variables of its own.
class Reference {
 public:
  Reference(Graph traced, const Snapshot& before) : before_(before), graph_(std::move(traced)) {
    copies_.resize(before.size());
    for (State& state : graph_.states) {
      const auto entry = std::ranges::find_if(
          before, [&](const HostCopy& each) { return each.variable().same_as(state.variable); });
      const bool is_written = entry != before.end();
      state.variable =
          Variable(is_written ? entry->value() : transfer(state.variable, Device::cpu()));
      if (is_written) copies_[entry - before.begin()] = state.variable;
    }
    // A plan's own variables must end as they began.
    for (std::size_t i = 0; i < before.size(); ++i) {
      if (!copies_[i].defined()) copies_[i] = Variable(before[i].value());
    }
  }

  Graph& graph() { return graph_; }

  /// The written variables, as they are before the first run and after each.
  Outcome variables() {
    Outcome now;
    for (const Variable& copy : copies_) now.push_back(digester_.of(copy));
    return now;
  }

  Outcome run(Plan& plan, const Tensors& arguments) {
    for (std::size_t i = 0; i < copies_.size(); ++i) copies_[i].assign(before_[i].value());
    const Tensors results = plan.run(arguments);
    Outcome after = variables();
    for (const Tensor& result : results) after.push_back(digester_.of(result));
    return after;
  }

 private:
  const Snapshot& before_;
  Graph graph_;
  Variables copies_;
  Digester digester_{Device::cpu()};
};

}  // namespace

bool can_check_whole_step(const Graph& traced) {
  return is_affordable(drop_dead(expand(traced, backend_for(Device::cpu()).target())));
}

bool check_whole_step(const Graph& traced, const Tensors& arguments, const Snapshot& before,
                      const Outcome& after, const ToHost& to_host) {
  const EagerScope eager;
  const Target& cpu = backend_for(Device::cpu()).target();
  Graph expanded = drop_dead(expand(traced, cpu));
  if (!is_affordable(expanded)) return false;
  Reference reference(std::move(expanded), before);
  for (Tensor& constant : reference.graph().constants) constant = to_host(constant);
  Tensors given;
  for (const Tensor& argument : arguments) given.push_back(to_host(argument));

  const Outcome start = reference.variables();
  const Outcome expected =
      reference.run(*make_check_plan(reference.graph(), Device::cpu(), unshared()), given);
  std::vector<Difference> differences;
  for (std::size_t i = 0; i < expected.size(); ++i)
    differences.emplace_back(after[i], expected[i], i < start.size() ? &start[i] : nullptr);
  if (!any_is_wrong(differences)) return true;

  // No fixed tolerance suits a ReLU that tips, Adam's step for a gradient near zero, or a gradient
  // that is nothing but rounding. So a difference is excused if noise moves the CPU as far. Each
  // draw is used with both signs, of which one pushes any tie the way that the device took it.
  const Variable key(random::key(0));
  const Variable sign(Tensor::from<float>({1}, {}));
  const std::unique_ptr<Plan> noisy =
      make_check_plan(perturbed(reference.graph(), key, sign), Device::cpu(), unshared());
  for (int trial = 0; trial < kMostPerturbations && any_is_wrong(differences); ++trial) {
    key.assign(Tensor::from<std::int32_t>({trial / 2, 0}));
    sign.assign(Tensor::from<float>({trial % 2 == 0 ? 1.0F : -1.0F}, {}));
    const Outcome moved = reference.run(*noisy, given);
    for (std::size_t i = 0; i < moved.size(); ++i)
      differences[i].excuse = std::max(differences[i].excuse, 2 * distance(moved[i], expected[i]));
  }
  require_agreement(differences, variables_of(before));
  return true;
}

}  // namespace surefit::verify
