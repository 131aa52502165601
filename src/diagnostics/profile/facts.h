#pragma once

#include <cstdint>

#include "core/os/threads.h"
#include "diagnostics/profile/run_profile.h"
#include "surefit/device.h"

namespace surefit {

struct TrainingJob;

/// Of a run that began on this thread at `before`, and has ended. Its step function is
/// `traced_once`.
SpeedFacts gather_facts(const TrainingJob& job, Device device, const os::ThreadUsage& before,
                        const Breakdown& breakdown);

}  // namespace surefit
