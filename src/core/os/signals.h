#pragma once

// The signals that would end the process. Only a program may change how they are handled, so the
// library itself uses nothing here but `write_without_signal`.

#include <atomic>
#include <cstdio>
#include <memory>
#include <string_view>

namespace surefit::os {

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
  struct Handlers;
  std::unique_ptr<Handlers> before_;
};

/// From now on, a write to a closed pipe or past the limit on the size of files fails as one to a
/// full disk does, and does not end the process.
void let_writes_fail();

/// Writes and flushes the text, and returns 0 or errno. A closed pipe raises no signal.
int write_without_signal(std::FILE* stream, std::string_view text);

}  // namespace surefit::os
