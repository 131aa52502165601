#pragma once

// What a run leaves in its folder about its speed.

#include <cstdint>
#include <string>

#include "runtime/breakdown.h"

namespace surefit {

/// What may explain a run's speed. Nothing here names a user, a host or a file.
struct SpeedFacts {
  std::string device;  ///< "cpu" or "gpu".
  std::string cpu;
  std::string gpu;
  std::string driver;
  std::string precision;
  std::string step;  ///< Equal for equal operations on equal shapes. "eager" if it is not traced.
  std::int64_t batch_size = 0;  ///< 0 if it is not known.
  std::int64_t threads = 0;
  std::int64_t cpus = 0;   ///< The CPUs that the process may run on.
  std::int64_t quota = 0;  ///< The CPUs that its cgroup pays for; 0 without a limit.
  std::int64_t involuntary_switches = 0;
  double load = 0;  ///< The machine's load average over the last minute.
  /// The time in which the training thread was ready to run, but had no CPU.
  double seconds_without_cpu = 0;
};

struct RunProfile {
  Breakdown breakdown;
  SpeedFacts facts;
};

constexpr const char* kRunProfileName = "profile.json";
constexpr const char* kTimelineName = "timeline.json";

std::string to_json(const RunProfile& record);
/// `path` is a run's folder or the file in it. Throws InputError.
RunProfile read_run_profile(const std::string& path);

}  // namespace surefit
