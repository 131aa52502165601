#pragma once

// How long a job would take on each device, worked out without opening a GPU.

#include "train/placement/workload.h"

namespace surefit {

/// A training step costs about as much as this many forward passes.
constexpr double kForwardPassesInAStep = 3;

/// In seconds.
struct StepCost {
  double cpu = 0;
  double gpu = 0;
  double libraries = 0;  ///< To load the vendor's libraries that a GPU would use.
  int launches = 0;
};

/// Estimates one step's cost from the kernels that the compiler makes of it.
StepCost step_cost(const Graph& step, int threads);

struct GpuState {
  bool is_open = false;
  bool has_kernels = false;  ///< Whether the kernel cache holds this job's kernels.
};

/// In seconds. What both devices would spend alike, such as tracing, is left out.
struct JobCost {
  double cpu = 0;
  double gpu_start = 0;  ///< Opening, libraries, compiling and the data's copy.
  double gpu_steps = 0;

  double gpu() const { return gpu_start + gpu_steps; }
};

JobCost job_cost(const Workload& work, const StepCost& step, GpuState gpu, int threads);

}  // namespace surefit
