#include "core/os/signals.h"

#include <pthread.h>

#include <array>
#include <cerrno>
#include <csignal>

namespace surefit::os {
namespace {

constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP};

std::atomic<bool> interrupted = false;
std::atomic<int> received = 0;

void on_signal(int number) {
  received = number;
  interrupted = true;
}

/// Keeps the SIGPIPE of this thread's writes from the process, whose handlers are not a library's
/// to change.
class SigpipeBlock {
 public:
  SigpipeBlock() {
    sigemptyset(&sigpipe_);
    sigaddset(&sigpipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &sigpipe_, &before_);
  }
  ~SigpipeBlock() {
    const timespec at_once{};
    if (sigismember(&before_, SIGPIPE) == 0) sigtimedwait(&sigpipe_, nullptr, &at_once);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }
  SigpipeBlock(const SigpipeBlock&) = delete;
  SigpipeBlock& operator=(const SigpipeBlock&) = delete;

 private:
  sigset_t sigpipe_{};
  sigset_t before_{};
};

}  // namespace

struct Interruption::Handlers {
  std::array<struct sigaction, kSignals.size()> by_signal{};
};

Interruption::Interruption() : before_(std::make_unique<Handlers>()) {
  for (std::size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals[i], nullptr, &before_->by_signal[i]);
    if (before_->by_signal[i].sa_handler == SIG_IGN) continue;  // As under nohup.
    struct sigaction action {};
    action.sa_handler = on_signal;
    // Programs such as timeout send SIGTERM twice, and mean it once.
    action.sa_flags = static_cast<int>(SA_RESTART | (kSignals[i] == SIGINT ? SA_RESETHAND : 0));
    sigaction(kSignals[i], &action, nullptr);
  }
}

Interruption::~Interruption() {
  if (interrupted) return;  // The process is on its way out, and has yet to print its report.
  for (std::size_t i = 0; i < kSignals.size(); ++i)
    sigaction(kSignals[i], &before_->by_signal[i], nullptr);
}

const std::atomic<bool>& Interruption::flag() { return interrupted; }

void Interruption::pass_on() {
  if (!interrupted) return;
  std::signal(received, SIG_DFL);
  std::raise(received);
}

void let_writes_fail() {
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
}

int write_without_signal(std::FILE* stream, std::string_view text) {
  const SigpipeBlock blocked;
  const bool written = std::fwrite(text.data(), 1, text.size(), stream) == text.size();
  return written && std::fflush(stream) == 0 ? 0 : errno;
}

}  // namespace surefit::os
