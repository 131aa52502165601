#include "core/device.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "core/errors.h"
#include "core/os/memory.h"
#include "core/out_of_memory.h"

namespace surefit {

Device Device::gpu(int index) {
  if (index < 0) fail("a GPU's index cannot be negative, got {}", index);
  Device device;
  device.index_ = index;
  return device;
}

Device Device::parse(std::string_view name) {
  if (name == "cpu") return cpu();
  if (name == "gpu") return gpu();
  if (name.starts_with("gpu:")) {
    const char* last = name.data() + name.size();
    int index = -1;
    const auto [end, error] = std::from_chars(name.data() + 4, last, index);
    if (error == std::errc() && end == last && index >= 0) return gpu(index);
  }
  fail("unknown device \"{}\": expected cpu, gpu or gpu:N", name);
}

std::string to_string(Device device) {
  return device.is_gpu() ? fmt::format("gpu:{}", device.index()) : "cpu";
}

std::optional<Device> device_from_environment() {
  const char* name = std::getenv("SUREFIT_DEVICE");
  if (name == nullptr || *name == '\0' || std::string_view(name) == "auto") return std::nullopt;
  if (std::string_view(name) == "gpu:all") return Device::gpu();
  try {
    return Device::parse(name);
  } catch (const InputError&) {
    fail("SUREFIT_DEVICE is \"{}\": expected auto, cpu, gpu, gpu:N or gpu:all", name);
  }
}

Buffer allocate_host(std::size_t bytes) {
  // Linux grants memory that it does not have, and kills the process that then touches it.
  constexpr std::size_t kCheckedBytes = std::size_t{256} << 20;
  if (bytes < kCheckedBytes || bytes <= os::available_host_memory() + os::free_swap()) {
    if (Buffer memory = os::allocate_aligned(bytes)) return memory;
  }
  throw OutOfMemory(fmt::format("out of memory on the CPU: needed {} more, and {} are free",
                                describe_bytes(bytes), describe_bytes(os::available_host_memory())),
                    OutOfMemory::kHost);
}

void copy_bytes(Device to_device, void* to, Device from_device, const void* from,
                std::size_t bytes) {
  if (bytes == 0) return;
  if (to_device == from_device) {
    memory_of(to_device).copy(to, from, bytes);
  } else if (!from_device.is_gpu()) {
    memory_of(to_device).upload(to, from, bytes);
  } else if (!to_device.is_gpu()) {
    memory_of(from_device).download(to, from, bytes);
  } else {
    const Buffer staged = allocate_host(bytes);
    memory_of(from_device).download(staged.get(), from, bytes);
    memory_of(to_device).upload(to, staged.get(), bytes);
  }
}

}  // namespace surefit
