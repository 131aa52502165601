#include "runtime/step.h"

#include <utility>

#include "ir/trace.h"
#include "runtime/plan.h"

namespace surefit {

Step::Step(const std::function<void()>& body, const CompileOptions& options, Tier tier) {
  Graph graph = trace(
      [&](const Tensors&) {
        body();
        return Tensors{};
      },
      {});
  for (const State& state : graph.states) {
    if (state.changes()) changed_.push_back(state.variable);
  }
  const Device device = choose_device(graph, {}, options);
  plan_ = std::make_shared<Plan>(std::move(graph), device, options,
                                 PlanOptions{.tier = tier, .repeats = true});
}

void Step::run(std::int64_t count) const {
  if (count <= 0) return;
  plan_->prepare_for(count);
  plan_->run({}, count);
}

Types infer_types(const TensorFunction& function, const Types& arguments) {
  const Graph graph = trace(function, arguments);
  Types types;
  for (const ValueId result : graph.results) types.push_back(graph.type(result));
  return types;
}

}  // namespace surefit
