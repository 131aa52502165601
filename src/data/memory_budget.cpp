#include "data/memory_budget.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <optional>
#include <sstream>

#include "formats/array.h"

namespace surefit {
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

std::uint64_t memory_budget() {
  if (const char* given = std::getenv("SUREFIT_DATA_MIB"); given != nullptr && *given != '\0') {
    const std::string_view text = given;
    std::uint32_t mebibytes = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), mebibytes);
    if (error != std::errc() || end != text.end()) {
      fail("SUREFIT_DATA_MIB is \"{}\": expected a whole number of at least 0", text);
    }
    return std::uint64_t{mebibytes} << 20;
  }
  std::ostringstream membership;
  membership << std::ifstream("/proc/self/cgroup").rdbuf();
  const std::uint64_t limit = cgroup_memory_limit(membership.str(), "/sys/fs/cgroup");
  const std::uint64_t own = bytes_listed("/proc/self/status", "RssAnon:").value_or(0);
  const auto available = bytes_listed("/proc/meminfo", "MemAvailable:").value_or(physical_memory());
  return std::min(available, limit - std::min(own, limit)) / 2;
}

}  // namespace surefit
