// Functions that are called once, and are subgraphs only for the sake of their gradients.

#include <numeric>

#include "control/closure.h"
#include "control/operations.h"
#include "control/pull_back.h"
#include "surefit/control_flow.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

Types call_types(const Types& /*inputs*/, const Attrs& attrs) {
  return attrs.as<CallAttrs>().body.result_types();
}

Tensors call_as(const OpDef& op, const Branch& function) {
  const Closure closure = trace_closure([&](const Tensors&) { return function(); }, {});
  const Environment environment({&closure, 1});
  Graph body = environment.close(closure, 0, 0);
  if (body.results.empty()) return {};
  const CallAttrs attrs{Subgraph(std::move(body))};
  return environment.finish(invoke_all(op, environment.inputs({}, 0), attrs), 0);
}

/// It waits for the upstream gradients as a whole, or else it would be merged with the first
/// computation, or run beside it.
Tensors recomputing_gradient(const GradArgs& a) {
  const std::vector<int> wanted = GradientPaths(a).others;
  const Graph& body = *a.attrs.as<CallAttrs>().body;
  const auto backwards = [&] { return pull_back(body, a.inputs, wanted, a.upstreams); };
  return placed_at(wanted, call_as(kCallApart, backwards), a.inputs.size());
}

/// The inputs are the outputs, the values that get gradients, and what `backward` uses beside the
/// upstream gradients.
struct GradientAttrs {
  Subgraph backward;
  int outputs;
  std::vector<int> reached;  ///< The input that each result of `backward` is the gradient of.

  std::size_t used_inputs() const { return backward->arguments.size() - outputs; }
  void list(AttrWriter& write) const {
    write("outputs", outputs);
    write("reached", Ints(reached.begin(), reached.end()));
    backward.write_to(write, "backward");
  }
};

SUREFIT_OP(
    kTracedGradient, .name = "traced_gradient", .kind = OpKind::Composite,
    .infer =
        [](const Types& inputs, const Attrs& attrs) {
          return Types(inputs.begin(), inputs.begin() + attrs.as<GradientAttrs>().outputs);
        },
    .gradient =
        [](const GradArgs& a) {
          const auto& attrs = a.attrs.as<GradientAttrs>();
          std::vector<int> outputs(attrs.outputs);
          std::iota(outputs.begin(), outputs.end(), 0);
          const std::size_t used = attrs.used_inputs();
          const Tensors arguments = concatenated(
              {upstreams_of(a, outputs), part_of(a.inputs, a.inputs.size() - used, used)});
          return placed_at(attrs.reached, replay(*attrs.backward, arguments), a.inputs.size());
        },
    .expand =
        [](const Tensors& inputs, const Attrs& attrs) {
          return part_of(inputs, 0, attrs.as<GradientAttrs>().outputs);
        });

}  // namespace

SUREFIT_OP(kRemat, .name = "remat", .kind = OpKind::Control, .infer = call_types,
           .gradient = recomputing_gradient);

constexpr OpDef kCallApart{.name = "call_apart",
                           .kind = OpKind::Control,
                           .infer = call_types,
                           .gradient = recomputing_gradient};

Tensors remat(const Branch& function) {
  return dispatch().tracer == nullptr ? function() : call_as(kRemat, function);
}

Tensors with_traced_gradient(const Tensors& inputs, const Tensors& outputs,
                             const std::function<Tensors(const Tensors&)>& gradient) {
  const std::size_t count = outputs.size();
  std::vector<int> reached;
  const Closure backward = trace_closure(
      [&](const Tensors& upstreams) {
        Tensors defined;
        const Tensors all = gradient(upstreams);
        for (std::size_t i = 0; i < all.size(); ++i) {
          if (!all[i].defined()) continue;
          reached.push_back(static_cast<int>(count + i));
          defined.push_back(all[i]);
        }
        return defined;
      },
      types_of(outputs));
  const Environment environment({&backward, 1});
  const GradientAttrs attrs{Subgraph(environment.close(backward, count, reached.size())),
                            static_cast<int>(count), reached};
  Tensors cut;
  for (const Tensor& output : outputs) cut.push_back(stop_gradient(output));
  return invoke_all(kTracedGradient, concatenated({cut, inputs, environment.inputs({}, 0)}), attrs);
}

}  // namespace surefit
