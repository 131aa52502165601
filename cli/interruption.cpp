#include "interruption.h"

namespace surefit::cli {
namespace {

std::atomic<bool> interrupted = false;
std::atomic<int> received = 0;

void on_signal(int number) {
  received = number;
  interrupted = true;
}

}  // namespace

Interruption::Interruption() {
  for (std::size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals[i], nullptr, &before_[i]);
    if (before_[i].sa_handler == SIG_IGN) continue;  // As under nohup.
    struct sigaction action {};
    action.sa_handler = on_signal;
    // Programs such as timeout send SIGTERM twice, and mean it once.
    action.sa_flags = static_cast<int>(SA_RESTART | (kSignals[i] == SIGINT ? SA_RESETHAND : 0));
    sigaction(kSignals[i], &action, nullptr);
  }
}

Interruption::~Interruption() {
  if (interrupted) return;  // The process is on its way out, and has yet to print its report.
  for (std::size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &before_[i], nullptr);
}

const std::atomic<bool>& Interruption::flag() { return interrupted; }

void Interruption::pass_on() {
  if (!interrupted) return;
  std::signal(received, SIG_DFL);
  std::raise(received);
}

}  // namespace surefit::cli
