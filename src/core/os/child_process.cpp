#include "core/os/child_process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <thread>

#include "core/errors.h"

namespace surefit::os {
namespace {

constexpr int kReport = 3;

/// Numbered above the descriptors that the child replaces.
int memory_file() {
  const int low = memfd_create("surefit-doctor", MFD_CLOEXEC);
  if (low < 0) return low;
  const int high = fcntl(low, F_DUPFD_CLOEXEC, kReport + 1);
  close(low);
  return high;
}

void write_all(int file, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(file, text.data(), text.size());
    if (written <= 0) return;
    text.remove_prefix(written);
  }
}

std::string tail_of(int file, off_t limit) {
  const off_t size = std::max<off_t>(lseek(file, 0, SEEK_END), 0);
  std::string text(std::min(size, limit), '\0');
  text.resize(std::max<ssize_t>(
      pread(file, text.data(), text.size(), static_cast<off_t>(size - text.size())), 0));
  return text;
}

std::string signal_name(int signal) {
  switch (signal) {
    case SIGILL: return "SIGILL (illegal instruction)";
    case SIGABRT: return "SIGABRT (aborted)";
    case SIGBUS: return "SIGBUS (bus error)";
    case SIGFPE: return "SIGFPE (arithmetic error)";
    case SIGKILL: return "SIGKILL (killed, perhaps for lack of memory)";
    case SIGSEGV: return "SIGSEGV (segmentation fault)";
    default: return fmt::format("signal {}", signal);
  }
}

[[noreturn]] void run_as_child(const std::function<void()>& work, int report, int log) {
  // A group of its own lets the parent stop what it starts; it must then not outlive the parent.
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_file{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_file);
  dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
  dup2(log, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
  dup2(report, kReport);
  try {
    work();
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, error.what());
    _exit(1);
  }
  _exit(0);
}

}  // namespace

ChildProcess::ChildProcess(const std::function<void()>& work)
    : report_(memory_file()), log_(memory_file()) {
  if (report_ >= 0 && log_ >= 0) process_ = fork();
  if (process_ == 0) run_as_child(work, report_, log_);
  if (process_ < 0) start_error_ = errno;
}

ChildProcess::~ChildProcess() {
  stop();
  close(report_);
  close(log_);
}

bool ChildProcess::ends_by(Clock::time_point deadline) {
  while (waitpid(process_, &status_, WNOHANG) == 0) {
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  process_ = -1;
  return true;
}

void ChildProcess::stop() {
  if (process_ < 0) return;
  kill(-process_, SIGKILL);
  kill(process_, SIGKILL);
  // One that is stuck inside the kernel's driver cannot be killed, and is left behind.
  ends_by(Clock::now() + std::chrono::milliseconds(100));
  process_ = -1;
}

bool ChildProcess::wait_until(Clock::time_point deadline) {
  const bool ended = process_ < 0 || ends_by(deadline);
  stop();
  return ended;
}

std::optional<std::string> ChildProcess::failure() const {
  if (WIFSIGNALED(status_)) return "crashed with " + signal_name(WTERMSIG(status_));
  if (WEXITSTATUS(status_) != 0) return fmt::format("failed with status {}", WEXITSTATUS(status_));
  return std::nullopt;
}

std::string ChildProcess::report(std::size_t limit) const {
  return tail_of(report_, static_cast<off_t>(limit));
}

std::string ChildProcess::log(std::size_t limit) const {
  return tail_of(log_, static_cast<off_t>(limit));
}

void ChildProcess::add_to_report(std::string_view text) { write_all(kReport, text); }

void ChildProcess::execute(std::vector<std::string> command) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execv(arguments[0], arguments.data());
  fail("{} could not be run: {}", command[0], std::strerror(errno));
}

}  // namespace surefit::os
