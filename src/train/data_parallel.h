#pragma once

// What the training loop calls in order to run on several devices. With one device, both functions
// just call their argument.

#include <functional>
#include <memory>

#include "train/epoch_runner.h"
#include "train/loop.h"

namespace surefit::distributed {

using Training = std::function<History(const TrainingJob&, const Placement&)>;

/// Runs `train` on the devices that the launcher or `placement` asks for, with a job that all ranks
/// agree on. If it throws on one rank, it does on all.
History run_together(const TrainingJob& job, const Placement& placement, const Training& train);

/// The runner that `make` gives. Within `run_together`, its batches are shared among the devices.
std::unique_ptr<EpochRunner> make_runner_for_run(EpochRunnerFactory& make, const Phase& phase,
                                                 const Batching& batching);

}  // namespace surefit::distributed
