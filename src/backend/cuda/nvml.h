#pragma once

// NVIDIA's management library, which comes with the driver. It sees every process's use of a card,
// and makes no context.

#include <optional>
#include <string>

#include "runtime/gpu_platform.h"

namespace surefit::cuda {

/// Of the card at a PCI address such as "0000:3b:00.0". NVML numbers cards unlike CUDA, and
/// ignores CUDA_VISIBLE_DEVICES. Empty if NVML is missing or will not say.
std::optional<GpuLoad> load_of_card(const std::string& pci_address);

}  // namespace surefit::cuda
