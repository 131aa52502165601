#pragma once

// Facts about the computer and its user. What the system will not tell is empty or 0.

#include <cstdint>
#include <ctime>
#include <optional>
#include <string>
#include <vector>

namespace surefit::os {

/// Such as "AMD EPYC 9654 96-Core Processor".
std::optional<std::string> processor_name();
/// Such as "x86_64".
std::optional<std::string> processor_architecture();
/// The cores that are switched on, whether or not this process may use them.
int online_cores();
/// Of one core's second-level cache.
std::int64_t second_level_cache_bytes();
/// Whether the processor has AVX512-BF16.
bool has_bfloat16_vectors();
/// Whether it has AMX-BF16, and the kernel agrees to save its registers for this process.
bool enable_bfloat16_tiles();
/// How many threads were running or ready to run, on average, over the last minute.
double load_average();

/// The PCI vendor of each display or 3D controller, whether or not it has a driver.
std::vector<std::uint32_t> display_vendors();

std::optional<std::string> host_name();

struct Account {
  std::string name;
  std::string home;
};
/// The account of the user who runs this process.
std::optional<Account> own_account();

/// The present time in the machine's time zone.
std::tm local_time();

}  // namespace surefit::os
