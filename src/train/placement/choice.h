#pragma once

// Whether a job ends sooner on the CPU or on a GPU. Nothing here touches the driver.

#include <optional>
#include <string>

#include "train/placement/cost_model.h"

namespace surefit {

struct Choice {
  bool gpu = false;
  std::string reason{};
};

/// A job, with what is known of its cost on any card. `work` must outlive it.
class JobEstimate {
 public:
  JobEstimate(const Workload& work, bool gpu_is_open);

  /// Chooses between the CPU and a GPU of this speed. If the estimate is close, it times the step
  /// on the CPU. That time is kept beside the kernel cache, so the same job gets the same answer
  /// from then on.
  Choice choose(const GpuSpeed& speed = gpu_platform().best_speed()) const;
  const Workload& work() const { return work_; }

 private:
  const Workload& work_;
  std::optional<Choice> forced_;  ///< The choice, if no speed can change it.
  GpuState state_;
  StepCost step_;
  bool is_trial_ = false;  ///< Whether it looks like one of a search's many models.
};

/// About the bytes that the job's step needs, on any device. It is 0 if that is not known.
double estimated_memory(const Workload& work);

/// Whether the estimate favours a GPU even if that must first be opened and compile every kernel.
bool clearly_wants_gpu(const Workload& work);

/// Notes that the kernel cache now holds the job's kernels.
void remember_compiled(const Workload& work);

/// The seconds that a step will take, from a trial on zeros and on copies of its variables.
double time_on_cpu(const Graph& step);

}  // namespace surefit
