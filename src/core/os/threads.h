#pragma once

// The processors that this process may use, and what the system knows of a thread.

#include <cstdint>
#include <string>

namespace surefit::os {

/// The cores that the calling thread may run on.
int allowed_cores();
/// The cores that it could run on if no launcher had bound it to some of them.
int cores_without_binding();

/// The CPUs that this process's cgroup pays for, rounded up, or 0 if there is no quota.
int cpu_quota();
/// The same for any cgroup. `membership` is the text of /proc/self/cgroup, and `root` is where
/// cgroups are mounted.
int cgroup_cpu_limit(const std::string& membership, const std::string& root);

/// Names the calling thread for debuggers and profilers, in at most 15 characters.
void name_this_thread(const char* name);

/// What the system has counted of the calling thread so far.
struct ThreadUsage {
  static ThreadUsage now();

  double running = 0;  ///< Seconds.
  double queued = 0;   ///< Seconds spent ready to run. 0 where the system does not count them.
  std::int64_t involuntary_switches = 0;
};

}  // namespace surefit::os
