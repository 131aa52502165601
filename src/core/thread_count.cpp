#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/errors.h"
#include "core/ranks.h"
#include "core/shape.h"
#include "core/thread_pool.h"

namespace surefit {
namespace {

constexpr int kMostThreads = 1024;

/// Version 2 has "quota period" in one file, with "max" for none; version 1 has two files, and -1.
int quota_in(const std::filesystem::path& folder) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0
             ? static_cast<int>(std::min<std::int64_t>(ceil_div(quota, period), kMostThreads))
             : 0;
}

int count_threads() {
  if (const char* given = std::getenv("SUREFIT_THREADS"); given != nullptr && *given != '\0') {
    const std::string_view text = given;
    int count = 0;
    const char* end = std::from_chars(text.begin(), text.end(), count).ptr;
    if (end != text.end() || count < 1 || count > kMostThreads) {
      fail("SUREFIT_THREADS is \"{}\": expected a number from 1 to {}", text, kMostThreads);
    }
    return count;
  }
  std::ostringstream membership;
  membership << std::ifstream("/proc/self/cgroup").rdbuf();
  const int limit = cgroup_cpu_limit(membership.str(), "/sys/fs/cgroup");
  const int sharers = ranks().machine.size;
  const int cpus = sharers > 1 ? cores_of_machine() : allowed_cores();
  const int share = (limit > 0 ? std::min(limit, cpus) : cpus) / sharers;
  return std::clamp(std::min(share, allowed_cores()), 1, kMostThreads);
}

}  // namespace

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

int thread_count() {
  static const int count = count_threads();
  return count;
}

}  // namespace surefit
