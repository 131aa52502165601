#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "surefit/error.h"

namespace surefit {

/// A device cannot compile or hold some work, which another device may.
class WorkRefused : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

class OutOfMemory : public WorkRefused {
 public:
  /// A job on a GPU can run out of the host's memory too.
  enum Memory { kHost, kGpu };

  OutOfMemory(const std::string& message, Memory memory) : WorkRefused(message), memory_(memory) {}
  Memory memory() const { return memory_; }
  bool is_on_gpu() const { return memory_ == kGpu; }

 private:
  Memory memory_;
};

/// Such as "512 KiB" or "3.2 GiB".
std::string describe_bytes(std::uint64_t bytes);

constexpr std::uint64_t kNoMemoryLimit = std::numeric_limits<std::uint64_t>::max();

/// The cap on each GPU, in bytes. See surefit/memory.h.
std::uint64_t gpu_memory_limit();

}  // namespace surefit
