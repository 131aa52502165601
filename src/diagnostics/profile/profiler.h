#pragma once

// Accounts for the time of every run of the loop.

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

#include "runtime/phase_timer.h"
#include "train/instrument.h"

namespace surefit {

struct RunProfile;

struct ProfileOptions {
  /// Whether to time kernels, show the breakdown, and write a timeline if there is a folder.
  bool enabled = false;
  std::string folder{};  ///< The run's folder, if it has one.
  /// Prints the breakdown. By default it goes to standard error.
  std::function<void(const std::string&)> show{};
  /// Start-up counts from here.
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
};

/// The instrument that accounts for a run's time. However the run ends, it saves the run's record
/// and gives the hooks the breakdown.
std::unique_ptr<Instrument> make_profiler(const TrainingJob& job, ProfileOptions options);

/// While it lives, it configures the profiled runs of this thread. It is for a caller that reaches
/// the loop through `fit`, and so cannot set the ProfileOptions.
struct ProfileSession {
  ProfileSession();
  ~ProfileSession();
  ProfileSession(const ProfileSession&) = delete;
  ProfileSession& operator=(const ProfileSession&) = delete;

  std::string timeline;     ///< Where to write it.
  double most_seconds = 0;  ///< If positive, the run stops this long after start-up.
  /// Receives the profile, which is then not printed, and the timeline's path if one was written.
  std::function<void(const RunProfile&, const std::string&)> deliver;
};

}  // namespace surefit
