#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace surefit {

/// Where a tensor lives and its operations run. Naming a device does not open it.
class Device {
 public:
  /// The CPU.
  constexpr Device() = default;
  static constexpr Device cpu() { return {}; }
  static Device gpu(int index = 0);
  /// Reads "cpu", "gpu" or "gpu:N". Throws InputError for anything else.
  static Device parse(std::string_view name);

  constexpr bool is_gpu() const { return index_ >= 0; }
  /// The GPU's ordinal; 0 for the CPU.
  constexpr int index() const { return is_gpu() ? index_ : 0; }
  constexpr bool operator==(const Device&) const = default;

 private:
  int index_ = -1;
};

/// "cpu" or "gpu:N".
std::string to_string(Device device);

struct DeviceInfo {
  Device device;
  std::string name;    ///< The processor's or the card's model.
  std::string detail;  ///< Threads and instruction set, or compute capability and driver.
  std::int64_t memory_bytes = 0;
};

struct DeviceList {
  std::vector<DeviceInfo> usable;  ///< The CPU, then each usable GPU.
  std::string gpu_problem;         ///< Why no GPU is usable. Empty if one is.
  bool gpu_present = false;        ///< Whether the machine has an NVIDIA GPU, usable or not.
};

/// Looks for devices. A missing or broken GPU is reported in the result, not thrown.
DeviceList list_devices();

/// Opens the device now. Throws DeviceError, naming the cause, if it is not usable.
void open_device(Device device);

/// Waits for the work queued on the device, and throws any error that it met.
void synchronize(Device device);

}  // namespace surefit
