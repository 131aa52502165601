// The one place that knows which back ends there are.

#include "backend/cpu/cpu_backend.h"
#include "backend/cuda/platform.h"
#include "runtime/backend.h"
#include "runtime/gpu_platform.h"
#include "surefit/memory.h"

namespace surefit {

const GpuPlatform& gpu_platform() { return cuda::platform(); }

Backend& backend_for(Device device) {
  return device.is_gpu() ? gpu_platform().backend(device.index()) : cpu::backend();
}

DeviceMemory& memory_of(Device device) { return backend_for(device); }

void open_device(Device device) { backend_for(device); }

void synchronize(Device device) { backend_for(device).synchronize(); }

std::int64_t gpu_memory_in_use(Device device) {
  return device.is_gpu() ? static_cast<std::int64_t>(gpu_platform().bytes_in_use(device.index()))
                         : 0;
}

std::int64_t peak_gpu_memory(Device device) {
  return device.is_gpu() ? static_cast<std::int64_t>(gpu_platform().most_bytes_used(device.index()))
                         : 0;
}

DeviceList list_devices() {
  DeviceList list = gpu_platform().list();
  list.usable.insert(list.usable.begin(), cpu::describe());
  return list;
}

}  // namespace surefit
