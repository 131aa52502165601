#include "doctor/probes/child.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <thread>

#include "core/errors.h"
#include "doctor/probes/host.h"
#include "doctor/snapshot_file.h"

namespace surefit::doctor {
namespace {

constexpr int kReport = 3;
constexpr std::size_t kLinesKept = 6;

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
  text.resize(std::max<ssize_t>(pread(file, text.data(), text.size(), size - text.size()), 0));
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

Snapshot Child::Outcome::snapshot() const {
  const std::size_t end = report.rfind('\0');
  if (end == std::string::npos) return {};
  const std::string whole = report.substr(0, end);
  try {
    return parse_snapshot(whole.substr(whole.rfind('\0') + 1), "a probe's report");
  } catch (const InputError& error) {
    return {.failed_probes = {{"report", error.what()}}};
  }
}

Child::Child(const std::function<void()>& work, double time_limit_s)
    : time_limit_s_(time_limit_s), report_(memory_file()), log_(memory_file()) {
  if (report_ >= 0 && log_ >= 0) pid_ = fork();
  if (pid_ == 0) run_as_child(work, report_, log_);
  if (pid_ < 0) start_error_ = errno;
}

Child::~Child() {
  stop();
  close(report_);
  close(log_);
}

bool Child::ends_by(Clock::time_point deadline) {
  while (waitpid(pid_, &status_, WNOHANG) == 0) {
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  pid_ = -1;
  return true;
}

void Child::stop() {
  if (pid_ < 0) return;
  kill(-pid_, SIGKILL);
  kill(pid_, SIGKILL);
  // One that is stuck inside the kernel's driver cannot be killed, and is left behind.
  ends_by(Clock::now() + std::chrono::milliseconds(100));
  pid_ = -1;
}

Child::Outcome Child::wait() {
  if (start_error_ != 0)
    return {.problem = fmt::format("could not be started: {}", std::strerror(start_error_))};
  Outcome outcome;
  outcome.timed_out = !ends_by(started_ + std::chrono::milliseconds(int(time_limit_s_ * 1000)));
  stop();
  outcome.report = tail_of(report_, 4 << 20);
  if (outcome.timed_out) {
    outcome.problem = fmt::format("timed out after {:g} s", time_limit_s_);
  } else if (WIFSIGNALED(status_)) {
    outcome.problem = "crashed with " + signal_name(WTERMSIG(status_));
  } else if (WEXITSTATUS(status_) != 0) {
    outcome.problem = fmt::format("failed with status {}", WEXITSTATUS(status_));
  } else {
    return outcome;
  }
  const Words lines = split_at(tail_of(log_, 1500), "\n");
  if (!lines.empty()) {
    const auto first = lines.end() - std::min(lines.size(), kLinesKept);
    *outcome.problem += fmt::format(": {}", fmt::join(first, lines.end(), " | "));
  }
  return outcome;
}

void Child::report(const Snapshot& snapshot) { write_all(kReport, snapshot_json(snapshot) + '\0'); }

void Child::execute(Words command) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execv(arguments[0], arguments.data());
  fail("{} could not be run: {}", command[0], std::strerror(errno));
}

}  // namespace surefit::doctor
