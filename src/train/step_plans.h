#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "runtime/shape_plans.h"
#include "train/metric_reader.h"
#include "train/step_function.h"

namespace surefit {

/// All that a runner compiles of a step function. It holds no data, so it can serve one runner
/// after another.
class StepPlans {
 public:
  /// Drops all that was compiled for another device or precision.
  void use(const CompileOptions& options);
  void clear();
  /// Ends a runner's use of it, and gives back the memory of the temporaries.
  void rest();

  /// The plan that runs `body` on arguments of these types. `key` tells it from the others whose
  /// batch has the same type.
  std::shared_ptr<Plan> find(std::string key, const BatchType& batch, const Types& arguments,
                             const std::function<Tier()>& tier,
                             const std::function<void(const Tensors&)>& body);
  /// See EpochRunner.
  std::int64_t steps_that_share_work() const { return steps_that_share_work_; }
  /// See ShapeWatch.
  std::optional<Finding> take_finding() { return plans_.take_finding(); }

  /// An int32 on the device, with which a step finds its batch.
  const Variable& cursor() const { return cursor_; }
  /// The variables that the plan changes, but for the cursor.
  Variables changed_by(const Plan& plan) const;

  /// Compiles the two below. It comes after a step, whose tracing may be what creates the metrics'
  /// variables.
  void compile_metrics(const StepFunction& step_function);
  void reset_metrics() const;
  Logs read_metrics() const { return read_.value()(); }

 private:
  CompileOptions options_;
  ShapePlans plans_;
  std::int64_t steps_that_share_work_ = 1;
  Variable cursor_;
  std::optional<Step> reset_;
  std::optional<MetricReader> read_;
};

}  // namespace surefit
