#include "core/os/machine.h"

#include <pwd.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace surefit::os {

std::optional<std::string> processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return std::nullopt;
}

std::optional<std::string> processor_architecture() {
  utsname names{};
  if (uname(&names) != 0) return std::nullopt;
  return names.machine;
}

int online_cores() { return static_cast<int>(std::max(sysconf(_SC_NPROCESSORS_ONLN), 0L)); }

std::int64_t second_level_cache_bytes() {
  return std::max<std::int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 0);
}

#if defined(__x86_64__)
bool has_bfloat16_vectors() {
  unsigned a = 0, b = 0, c = 0, d = 0;
  return __get_cpuid_count(7, 1, &a, &b, &c, &d) != 0 && (a & 1U << 5) != 0;
}

bool enable_bfloat16_tiles() {
  constexpr unsigned kTilesOfBFloat16 = 1U << 22 | 1U << 24;
  // ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA, which the headers before Linux 5.16 lack.
  constexpr int kRequest = 0x1023, kTileData = 18;
  unsigned a = 0, b = 0, c = 0, d = 0;
  return __get_cpuid_count(7, 0, &a, &b, &c, &d) != 0 &&
         (d & kTilesOfBFloat16) == kTilesOfBFloat16 &&
         syscall(SYS_arch_prctl, kRequest, kTileData) == 0;
}
#else
bool has_bfloat16_vectors() { return false; }
bool enable_bfloat16_tiles() { return false; }
#endif

double load_average() {
  double load = 0;
  getloadavg(&load, 1);
  return load;
}

std::vector<std::uint32_t> display_vendors() {
  constexpr std::uint32_t kDisplayClass = 0x03;
  std::vector<std::uint32_t> vendors;
  std::error_code error;
  for (const auto& device : std::filesystem::directory_iterator("/sys/bus/pci/devices", error)) {
    std::uint32_t vendor = 0;
    std::uint32_t kind = 0;
    std::ifstream(device.path() / "vendor") >> std::hex >> vendor;
    std::ifstream(device.path() / "class") >> std::hex >> kind;
    if (kind >> 16 == kDisplayClass) vendors.push_back(vendor);
  }
  return vendors;
}

std::optional<std::string> host_name() {
  std::array<char, 256> name{};
  if (gethostname(name.data(), name.size() - 1) != 0) return std::nullopt;
  return name.data();
}

std::optional<Account> own_account() {
  const passwd* account = getpwuid(getuid());
  if (account == nullptr) return std::nullopt;
  const auto text = [](const char* field) { return field != nullptr ? field : ""; };
  return Account{text(account->pw_name), text(account->pw_dir)};
}

std::tm local_time() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  return local;
}

}  // namespace surefit::os
