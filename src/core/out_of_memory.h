#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "surefit/error.h"

namespace surefit {

class OutOfMemory : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// Such as "512 KiB" or "3.2 GiB".
std::string describe_bytes(std::uint64_t bytes);

constexpr std::uint64_t kNoMemoryLimit = std::numeric_limits<std::uint64_t>::max();

/// The cap on each GPU, in bytes. See surefit/memory.h.
std::uint64_t gpu_memory_limit();

}  // namespace surefit
