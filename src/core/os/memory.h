#pragma once

// How much memory the host has, and large allocations of it.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace surefit::os {

/// The machine's memory, in bytes.
std::uint64_t physical_memory();
/// The bytes that this process could still fill: the least of what is free on the machine, under
/// its cgroup's limit, and under its limit on address space.
std::uint64_t available_host_memory();
/// The machine's unused swap space, in bytes.
std::uint64_t free_swap();

/// The lowest memory limit of a cgroup and its ancestors, in bytes, or the type's maximum if there
/// is none. `membership` is the text of /proc/self/cgroup, and `root` is where cgroups are mounted.
std::uint64_t cgroup_memory_limit(const std::string& membership, const std::string& root);

/// Memory that is aligned to 64 bytes, or null if the system refuses it. A large block gets huge
/// pages, because each shuffled row of a data set would otherwise touch a new page.
std::shared_ptr<void> allocate_aligned(std::size_t bytes);

/// A copy of machine code that can be run and not written, or null if the system forbids that.
std::shared_ptr<const void> executable_copy(std::span<const std::uint8_t> code);

/// Returns to the system the freed memory that the allocator still holds.
void release_freed_memory();

/// From now on the process's allocator keeps up to 256 MiB of freed memory. By default it returns
/// the activations of each eager step to the system, and the next step faults every page in again.
void keep_freed_memory();

}  // namespace surefit::os
