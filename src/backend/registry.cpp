// The one place that knows which back ends there are.

#include "backend/cpu/cpu_backend.h"
#include "backend/cuda/cuda_backend.h"
#include "compile/backend.h"

namespace surefit {

Backend& backend_for(Device device) {
  return device.is_gpu() ? cuda::backend(device.index()) : cpu::backend();
}

DeviceMemory& memory_of(Device device) { return backend_for(device); }

void open_device(Device device) { backend_for(device); }

void synchronize(Device device) { backend_for(device).synchronize(); }

DeviceList list_devices() {
  DeviceList list = cuda::list_gpus();
  list.usable.insert(list.usable.begin(), cpu::describe());
  return list;
}

}  // namespace surefit
