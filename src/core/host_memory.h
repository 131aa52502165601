#pragma once

#include <cstdint>
#include <string>

namespace surefit {

/// The bytes that this process could still fill: on the machine, under its cgroup, and under its
/// limit on address space.
std::uint64_t available_host_memory();

/// The machine's unused swap space, in bytes.
std::uint64_t free_swap();

/// The lowest limit, in bytes, on the way up from a cgroup; the type's maximum if there is none.
/// `membership` is the text of /proc/self/cgroup and `root` the folder where cgroups are mounted.
std::uint64_t cgroup_memory_limit(const std::string& membership, const std::string& root);

}  // namespace surefit
