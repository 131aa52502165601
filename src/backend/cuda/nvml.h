#pragma once

// NVIDIA's management library, which comes with the driver. It sees every process's use of a card,
// and makes no context.

#include <cstdint>
#include <optional>
#include <string>

namespace surefit::cuda {

struct CardLoad {
  int busy_percent = 0;  ///< The share of the last moment in which some kernel ran.
  std::uint64_t free_bytes = 0;
  std::uint64_t total_bytes = 0;
};

/// Of the card at a PCI address such as "0000:3b:00.0". NVML numbers cards unlike CUDA, and
/// ignores CUDA_VISIBLE_DEVICES. Empty if NVML is missing or will not say.
std::optional<CardLoad> load_of_card(const std::string& pci_address);

}  // namespace surefit::cuda
