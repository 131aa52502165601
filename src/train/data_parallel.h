#pragma once

// What the training loop calls in order to run on several devices. For one, both only pass on.

#include <functional>
#include <memory>

#include "train/loop.h"
#include "train/sweep.h"

namespace surefit::parallel {

using Training = std::function<History(const TrainingJob&, const Placement&)>;

/// Runs `train` on the devices that the launcher or `placement` asks for, with a job that all ranks
/// agree on. If it throws on one rank, it does on all.
History run_together(const TrainingJob& job, const Placement& placement, const Training& train);

/// The sweep that `make` gives. Within `run_together`, its batches are shared among the devices.
std::unique_ptr<Sweep> sweep_of_run(SweepMaker& make, const Phase& phase, const Batching& batching);

}  // namespace surefit::parallel
