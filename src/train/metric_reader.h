#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/step.h"
#include "train/step_function.h"

namespace surefit {

/// Reads a step function's metrics with one kernel and one download.
class MetricReader {
 public:
  /// Make it after the step has been traced, since tracing may be what creates the metrics'
  /// variables.
  MetricReader(const StepFunction& step_function, const CompileOptions& options);

  /// Waits for the device.
  Logs operator()() const;

 private:
  std::vector<std::string> names_;
  Variable values_;
  std::optional<Step> pack_;
};

/// The metrics of an eager step function. Waits for the device.
Logs read_eagerly(const StepFunction& step_function, Device device);

}  // namespace surefit
