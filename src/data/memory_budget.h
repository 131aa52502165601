#pragma once

#include <cstdint>
#include <string>

namespace surefit {

/// The bytes that decoded samples may take: SUREFIT_DATA_MIB, or else half of the memory that is
/// available, on the machine and under the process's cgroup.
std::uint64_t memory_budget();

/// The lowest limit, in bytes, on the way up from a cgroup; the type's maximum if there is none.
/// `membership` is the text of /proc/self/cgroup and `root` the folder where cgroups are mounted.
std::uint64_t cgroup_memory_limit(const std::string& membership, const std::string& root);

}  // namespace surefit
