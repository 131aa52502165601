#pragma once

#include <cstdint>

#include "core/os/threads.h"
#include "diagnostics/profile/run_profile.h"
#include "surefit/device.h"

namespace surefit {

struct TrainingJob;

/// Gathers the facts of a run that has just ended on this thread. `before` is the thread's usage at
/// its start. The job's step function must be `traced_once`.
SpeedFacts gather_facts(const TrainingJob& job, Device device, const os::ThreadUsage& before,
                        const Breakdown& breakdown);

}  // namespace surefit
