#pragma once

// Accounts for the time of every run of the loop.

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "runtime/phase_timer.h"
#include "surefit/history.h"

namespace surefit {

class Hook;
class EpochRunner;
struct RunProfile;
struct TrainingJob;

struct ProfileOptions {
  /// Whether to time kernels, show the breakdown, and write a timeline if there is a folder.
  bool enabled = false;
  std::string folder{};                            ///< The run's, if it has one.
  std::function<void(const std::string&)> show{};  ///< If empty, on standard error.
  /// Start-up counts from here.
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
};

/// Calls `run` with the hooks and one of the profiler's. However that ends, it then saves the
/// run's record and gives them the breakdown.
History with_profile(const TrainingJob& job, std::vector<Hook*> hooks,
                     const std::function<History(const std::vector<Hook*>&)>& run);

// For the loop, on its thread. Outside `with_profile` they do nothing.

/// Start-up is over, and the steps will run on `device`. Called again if they move to the CPU.
void profile_steps_on(Device device);
/// After each wait for a batch, and the `steps` that followed it. True if it has left the runner a
/// finding.
bool profile_wait(EpochRunner& runner, bool was_late, std::int64_t steps);

/// Directs the profiled runs of this thread while it lives, for a caller that reaches the loop
/// through `fit`.
struct ProfileSession {
  ProfileSession();
  ~ProfileSession();
  ProfileSession(const ProfileSession&) = delete;
  ProfileSession& operator=(const ProfileSession&) = delete;

  std::string timeline;     ///< Where to write it.
  double most_seconds = 0;  ///< If positive, the run stops this long after start-up.
  /// Takes the record instead of its being shown, and the timeline's path if it was written.
  std::function<void(const RunProfile&, const std::string&)> deliver;
};

}  // namespace surefit
