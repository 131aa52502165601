#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace surefit::os {

/// Runs a function in a process of its own, which may crash or hang without harm to this one.
///
/// The child has two outputs: its report, on descriptor 3, and a log of all that it prints. Both go
/// to files in memory, so no child waits for its parent, and several can run side by side.
class ChildProcess {
 public:
  using Clock = std::chrono::steady_clock;

  /// Starts `work`. If that throws, the child logs the message and exits with status 1.
  explicit ChildProcess(const std::function<void()>& work);
  /// Kills the child, if it is still running.
  ~ChildProcess();
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  /// The errno with which the start failed, or 0.
  int start_error() const { return start_error_; }
  /// Waits for the child, and kills it at `deadline`. Returns whether it ended by itself.
  bool wait_until(Clock::time_point deadline);
  /// How a child that has ended by itself went wrong, such as "failed with status 2".
  std::optional<std::string> failure() const;

  /// The last `limit` bytes of each output.
  std::string report(std::size_t limit) const;
  std::string log(std::size_t limit) const;

  // These two are for `work` to call.

  static void add_to_report(std::string_view text);
  /// Turns the child into another program. Throws InputError if that cannot be run.
  [[noreturn]] static void execute(std::vector<std::string> command);

 private:
  bool ends_by(Clock::time_point deadline);
  void stop();

  int report_;
  int log_;
  int process_ = -1;
  int status_ = 0;
  int start_error_ = 0;
};

}  // namespace surefit::os
