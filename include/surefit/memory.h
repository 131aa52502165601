#pragma once

// Sharing a GPU's memory with other programs.

#include <cstdint>
#include <optional>

#include "surefit/device.h"

namespace surefit {

/// Caps the bytes that tensors and plans take on each GPU from now on; past that they throw
/// DeviceError. With no value, the cap is SUREFIT_GPU_MEMORY_MIB again, or none. The driver's and
/// NVIDIA's libraries' own memory is not counted. Opens no GPU.
void set_gpu_memory_limit(std::optional<std::int64_t> bytes);

/// The bytes that count against that cap now; 0 if the GPU is not open.
std::int64_t gpu_memory_in_use(Device device = Device::gpu());
/// The most that there have been at once in this process.
std::int64_t peak_gpu_memory(Device device = Device::gpu());

}  // namespace surefit
