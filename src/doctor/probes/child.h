#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <string>

#include "doctor/snapshot.h"

namespace surefit::doctor {

/// Work in a process of its own, with a time limit. It writes its report to descriptor 3, apart
/// from whatever libraries print. Both go to files in memory, so no child waits for its parent, and
/// several run side by side.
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
  ~Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  Outcome wait();

  // For the work.

  /// Reports what is known so far, which outlives a later crash or hang. A report is a snapshot's
  /// JSON and a zero byte.
  static void report(const Snapshot& snapshot);
  /// Becomes another program.
  [[noreturn]] static void execute(Words command);

 private:
  using Clock = std::chrono::steady_clock;

  /// Whether the process ended before `deadline`.
  bool ends_by(Clock::time_point deadline);
  void stop();

  double time_limit_s_;
  Clock::time_point started_ = Clock::now();
  int report_;
  int log_;
  pid_t pid_ = -1;
  int status_ = 0;
  int start_error_ = 0;
};

}  // namespace surefit::doctor
