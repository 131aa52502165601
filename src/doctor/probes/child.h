#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "core/os/child_process.h"
#include "doctor/snapshot.h"

namespace surefit::doctor {

/// A probe or a live test in a process of its own, with a time limit. It reports snapshots.
class Child {
 public:
  struct Outcome {
    std::string report;
    Text problem;  ///< An exit status, a signal or the time limit, with the last lines printed.
    bool timed_out = false;

    /// The last snapshot that was reported whole; an empty one if none was.
    Snapshot snapshot() const;
  };

  /// Starts `work`. An exception from it becomes the problem.
  Child(const std::function<void()>& work, double time_limit_s);

  Outcome wait();

  // For the work.

  /// Reports what is known so far, which outlives a later crash or hang. A report is a snapshot's
  /// JSON and a zero byte.
  static void report(const Snapshot& snapshot);

 private:
  double time_limit_s_;
  os::ChildProcess::Clock::time_point started_ = os::ChildProcess::Clock::now();
  os::ChildProcess process_;
};

}  // namespace surefit::doctor
