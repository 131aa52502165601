#include "core/os/memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <optional>
#include <sstream>
#include <utility>

namespace surefit::os {
namespace {

/// From a file of lines such as "MemAvailable:  1024 kB".
std::optional<std::uint64_t> bytes_listed(const char* path, std::string_view key) {
  std::ifstream file(path);
  std::uint64_t kibibytes = 0;
  for (std::string word; file >> word;) {
    if (word == key && file >> kibibytes) return kibibytes << 10;
  }
  return std::nullopt;
}

}  // namespace

std::uint64_t cgroup_memory_limit(const std::string& membership, const std::string& root) {
  std::uint64_t lowest = std::numeric_limits<std::uint64_t>::max();
  std::istringstream lines(membership);
  for (std::string line; std::getline(lines, line);) {
    // Version 2 has one line, "0::path". Version 1 has one for each controller.
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":memory:") == std::string::npos) continue;
    std::filesystem::path folder = unified ? root : root + "/memory";
    for (const auto& name :
         std::filesystem::path(line.substr(std::min(line.find('/'), line.size())))) {
      if (name != "/") folder /= name;
      std::ifstream file(folder / (unified ? "memory.max" : "memory.limit_in_bytes"));
      if (std::uint64_t limit = 0; file >> limit) lowest = std::min(lowest, limit);
    }
  }
  return lowest;
}

std::uint64_t physical_memory() {
  return static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

std::uint64_t available_host_memory() {
  const auto left = [](std::uint64_t limit, std::string_view used) {
    return limit - std::min(bytes_listed("/proc/self/status", used).value_or(0), limit);
  };
  std::ostringstream membership;
  membership << std::ifstream("/proc/self/cgroup").rdbuf();
  rlimit addresses{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &addresses);
  return std::min({bytes_listed("/proc/meminfo", "MemAvailable:").value_or(physical_memory()),
                   left(cgroup_memory_limit(membership.str(), "/sys/fs/cgroup"), "RssAnon:"),
                   left(addresses.rlim_cur, "VmSize:")});
}

std::uint64_t free_swap() { return bytes_listed("/proc/meminfo", "SwapFree:").value_or(0); }

std::shared_ptr<void> allocate_aligned(std::size_t bytes) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  constexpr std::size_t kAlignment = 64;
  constexpr std::size_t kLargeBytes = std::size_t{64} << 10;
  const bool huge = bytes >= 2 * kHugePage;
  if (!huge && bytes >= kLargeBytes) {
    // glibc's posix_memalign hands the slivers beside a block to other callers, and the freed block
    // is then too small for the next of its size. A loop over batches would grow by one each time.
    std::size_t room = bytes + kAlignment;
    void* start = std::malloc(room);
    if (start == nullptr) return nullptr;
    std::shared_ptr<void> block(start, std::free);
    return {std::move(block), std::align(kAlignment, bytes, start, room)};
  }
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kAlignment, std::max<std::size_t>(bytes, 1)) != 0)
    return nullptr;
  if (huge) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {memory, std::free};
}

std::shared_ptr<const void> executable_copy(std::span<const std::uint8_t> code) {
  const std::size_t bytes = code.size();
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  std::shared_ptr<void> copy(pages, [bytes](void* first) { munmap(first, bytes); });
  std::ranges::copy(code, static_cast<std::uint8_t*>(pages));
  return mprotect(pages, bytes, PROT_READ | PROT_EXEC) == 0 ? copy : nullptr;
}

void release_freed_memory() { malloc_trim(0); }

void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);  // The most that glibc takes.
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
}

}  // namespace surefit::os
