#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/step.h"
#include "train/task.h"

namespace surefit {

/// Reads a task's metrics with one kernel and one download.
class MetricReader {
 public:
  /// Make it after the task's step is traced, which may be what creates the metrics' variables.
  MetricReader(const Task& task, const CompileOptions& options);

  /// Waits for the device.
  Logs operator()() const;

 private:
  std::vector<std::string> names_;
  Variable values_;
  std::optional<Step> pack_;
};

/// The metrics of an eager task. Waits for the device.
Logs read_eagerly(const Task& task, Device device);

}  // namespace surefit
