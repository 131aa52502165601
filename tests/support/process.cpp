#include "support/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <utility>

namespace surefit::testing {
namespace {

std::vector<char*> pointers_to(Words& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::size_t exchange_limit(std::size_t bytes) {
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const std::size_t before = std::exchange(limit.rlim_cur, bytes);
  setrlimit(RLIMIT_FSIZE, &limit);
  return before;
}

}  // namespace

std::vector<double> Outcome::series(const std::string& name) const {
  std::vector<double> values;
  for (const Json& item : json()["history"][name].items()) values.push_back(item.as<double>());
  return values;
}

Process::Process(const std::string& program, Words arguments, Words settings) {
  arguments.insert(arguments.begin(),
                   std::filesystem::read_symlink("/proc/self/exe").parent_path() / program);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("SUREFIT_DEVICE=")) settings.emplace_back(*entry);
  }
  const std::string out = folder_.write("out", "");
  const std::string err = folder_.write("err", "");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out.c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err.c_str(), O_WRONLY, 0);
  // A test that runs in a shell's background would pass on that Ctrl-C is ignored.
  sigset_t signals;
  sigfillset(&signals);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
  const int error = posix_spawn(&child_, arguments[0].c_str(), &actions, &attributes,
                                pointers_to(arguments).data(), pointers_to(settings).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail<Error>("cannot run {}", arguments[0]);
}

Process::~Process() {
  if (child_ == 0) return;
  send(SIGKILL);
  waitpid(child_, nullptr, 0);
}

bool Process::running() const {
  siginfo_t ended{};
  waitid(P_PID, child_, &ended, WEXITED | WNOHANG | WNOWAIT);
  return ended.si_pid == 0;
}

void Process::send(int signal) const {
  if (child_ != 0) kill(child_, signal);
}

Outcome Process::wait() {
  int status = 0;
  if (waitpid(std::exchange(child_, 0), &status, 0) < 0) fail<Error>("cannot wait for a program");
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status),
          read_file(folder_.path() + "/out"), read_file(folder_.path() + "/err")};
}

Words with_flags(Words command, const Words& flags) {
  const auto name_of = [](const std::string& word) { return word.substr(0, word.find('=')); };
  for (const std::string& flag : flags) {
    const auto old = std::ranges::find(command, name_of(flag), name_of);
    if (!flag.starts_with("--") || old == command.end()) continue;
    const bool has_value =
        *old == name_of(flag) && old + 1 != command.end() && !old[1].starts_with("--");
    command.erase(old, old + (has_value ? 2 : 1));
  }
  return command + flags;
}

Outcome run(const std::string& program, Words arguments, Words settings) {
  return Process(program, std::move(arguments), std::move(settings)).wait();
}

::testing::AssertionResult ends(const Outcome& outcome, int status, const Words& messages) {
  if (outcome.status == status) return message_has(outcome.err, messages);
  return ::testing::AssertionFailure() << "exit status " << outcome.status << ":\n" << outcome.err;
}

FileSizeLimit::FileSizeLimit(std::size_t bytes) : before_(exchange_limit(bytes)) {
  std::signal(SIGXFSZ, SIG_IGN);
}

FileSizeLimit::~FileSizeLimit() { exchange_limit(before_); }

Words names_in(const std::string& folder) {
  Words names;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace surefit::testing
