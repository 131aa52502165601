#include "core/os/threads.h"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

#include "core/shape.h"

namespace surefit::os {
namespace {

constexpr int kLargestQuota = 1024;

/// Version 2 has "quota period" in one file, with "max" for none; version 1 has two files, and -1.
int quota_in(const std::filesystem::path& folder) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0
             ? static_cast<int>(std::min<std::int64_t>(ceil_div(quota, period), kLargestQuota))
             : 0;
}

double seconds_in(const timeval& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) * 1e-6;
}

}  // namespace

int allowed_cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0
             ? CPU_COUNT(&allowed)
             : static_cast<int>(std::thread::hardware_concurrency());
}

int cores_without_binding() {
  int count = 0;
  // A thread that asks for every core gets those of its cgroup.
  std::thread([&] {
    cpu_set_t all;
    std::memset(&all, 0xFF, sizeof all);
    sched_setaffinity(0, sizeof all, &all);
    count = allowed_cores();
  }).join();
  return count;
}

int cpu_quota() {
  std::ostringstream membership;
  membership << std::ifstream("/proc/self/cgroup").rdbuf();
  return cgroup_cpu_limit(membership.str(), "/sys/fs/cgroup");
}

int cgroup_cpu_limit(const std::string& membership, const std::string& root) {
  int limit = 0;
  std::istringstream lines(membership);
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(lines, id, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    // Every group on the way up limits this one.
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      const int quota = quota_in(std::filesystem::path(root) / controllers / group);
      if (quota > 0) limit = limit > 0 ? std::min(limit, quota) : quota;
      if (group.empty()) break;
    }
  }
  return limit;
}

void name_this_thread(const char* name) { pthread_setname_np(pthread_self(), name); }

ThreadUsage ThreadUsage::now() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  double running = 0;
  double queued = 0;
  std::ifstream("/proc/thread-self/schedstat") >> running >> queued;
  return {seconds_in(usage.ru_utime) + seconds_in(usage.ru_stime), queued * 1e-9, usage.ru_nivcsw};
}

}  // namespace surefit::os
