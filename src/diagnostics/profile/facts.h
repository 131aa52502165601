#pragma once

#include <cstdint>

#include "diagnostics/profile/run_profile.h"
#include "surefit/device.h"

namespace surefit {

struct TrainingJob;

/// What the system has counted of the calling thread so far.
struct ThreadUsage {
  static ThreadUsage now();

  double running = 0;  ///< Seconds.
  double queued = 0;   ///< Seconds spent ready to run. 0 where the system does not count them.
  std::int64_t involuntary_switches = 0;
};

/// Of a run that began on this thread at `before`, and has ended. Its step function is
/// `traced_once`.
SpeedFacts gather_facts(const TrainingJob& job, Device device, const ThreadUsage& before,
                        const Breakdown& breakdown);

}  // namespace surefit
