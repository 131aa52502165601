#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "surefit/device.h"

namespace surefit {

/// Memory on some device, aligned to at least 64 bytes when Surefit allocated it.
using Buffer = std::shared_ptr<void>;

/// A device's memory. Copies are ordered with the work queued on the device.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;
  virtual Buffer allocate(std::size_t bytes) = 0;
  /// `host` may be reused as soon as this returns.
  virtual void upload(void* to, const void* host, std::size_t bytes) = 0;
  /// Waits for the device, and throws any error that its work met.
  virtual void download(void* host, const void* from, std::size_t bytes) = 0;
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
};

/// Opens the device on first use. Defined with the back ends, which `core` knows nothing else of.
DeviceMemory& memory_of(Device device);

/// Uninitialised host memory. Throws DeviceError when there is not enough.
Buffer allocate_host(std::size_t bytes);

/// Copies between any two devices.
void copy_bytes(Device to_device, void* to, Device from_device, const void* from,
                std::size_t bytes);

/// The device that SUREFIT_DEVICE names. Empty if it is unset, empty or "auto".
std::optional<Device> device_from_environment();

}  // namespace surefit
