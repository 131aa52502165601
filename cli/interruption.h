#pragma once

#include <array>
#include <atomic>
#include <csignal>

namespace surefit::cli {

/// While one lives, Ctrl-C, SIGTERM and SIGHUP only set a flag. A second Ctrl-C ends the process.
class Interruption {
 public:
  Interruption();
  ~Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;

  static const std::atomic<bool>& flag();
  /// Ends the process by the signal that set the flag, if one did, so that a shell's loop stops.
  static void pass_on();

 private:
  static constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP};
  std::array<struct sigaction, kSignals.size()> before_{};
};

}  // namespace surefit::cli
