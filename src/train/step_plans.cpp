#include "train/step_plans.h"

#include <span>
#include <utility>

#include "compiler/deferral.h"
#include "ir/trace.h"
#include "runtime/phase_timer.h"
#include "surefit/ops.h"

namespace surefit {

void StepPlans::use(const CompileOptions& options) {
  if (!cursor_.defined()) cursor_ = Variable(zeros({}, DType::Int32), "cursor", false);
  if (options.device != options_.device || options.tf32 != options_.tf32) clear();
  options_ = options;
}

void StepPlans::clear() {
  plans_.clear();
  steps_that_share_work_ = 1;
  reset_.reset();
  read_.reset();
}

void StepPlans::rest() {
  plans_.rest();
  // A plan that never came to run may still be compiling.
  if (options_.device) backend_for(*options_.device).finish_compiling();
}

std::shared_ptr<Plan> StepPlans::find(std::string key, const BatchType& batch,
                                      const Types& arguments, const std::function<Tier()>& tier,
                                      const std::function<void(const Tensors&)>& body) {
  for (const TensorType& array : batch) append_key(key, array);
  if (std::shared_ptr<Plan> plan = plans_.find(key)) return plan;
  const PartScope part(Breakdown::Startup);
  return plans_.add(key, batch, [&](const std::shared_ptr<Workspace>& workspace) {
    const auto step = [&](const Tensors& given) {
      body(given);
      return Tensors{};
    };
    Graph graph = trace(step, arguments);
    auto plan = std::make_shared<Plan>(
        std::move(graph), options_.device.value(), options_,
        PlanOptions{.tier = tier(), .workspace = workspace, .repeats = true});
    if (plan->schedule().closing_stages > 0) steps_that_share_work_ = kMostDeferredSteps;
    return plan;
  });
}

Variables StepPlans::changed_by(const Plan& plan) const {
  Variables changed;
  for (const State& state : std::span(plan.states()).first(plan.traced().states.size())) {
    if (state.changes() && !state.variable.same_as(cursor_)) changed.push_back(state.variable);
  }
  return changed;
}

void StepPlans::compile_metrics(const StepFunction& step_function) {
  if (read_) return;
  const PartScope part(Breakdown::Startup);
  if (step_function.reset_metrics) reset_.emplace(step_function.reset_metrics, options_);
  read_.emplace(step_function, options_);
}

void StepPlans::reset_metrics() const {
  if (reset_) reset_->run();
}

}  // namespace surefit
