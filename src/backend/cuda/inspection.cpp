#include "backend/cuda/inspection.h"

#include <array>
#include <charconv>
#include <cstdlib>
#include <map>
#include <mutex>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/driver.h"
#include "backend/cuda/speed.h"
#include "core/errors.h"
#include "core/os/shared_library.h"

namespace surefit::cuda {
namespace {

constexpr int kOldestArchitecture = 50;

/// The architecture to compile for.
int architecture_for(int own) {
  const char* given = std::getenv("SUREFIT_CUDA_ARCH");
  const std::string_view text = given != nullptr ? given : "";
  if (text.empty()) return own;
  int forced = 0;
  const char* end = std::from_chars(text.begin(), text.end(), forced).ptr;
  if (end != text.end() || forced < kOldestArchitecture || forced > own) {
    fail("SUREFIT_CUDA_ARCH is \"{}\": expected an architecture from {} to this card's {}", text,
         kOldestArchitecture, own);
  }
  return forced;
}

}  // namespace

const Compiler& compiler_for(const Toolkit& toolkit) {
  static std::mutex mutex;
  // Never destroyed, as the open cards are not.
  static auto& compilers = *new std::map<std::pair<int, bool>, Compiler>;
  const std::lock_guard lock(mutex);
  return compilers.try_emplace({toolkit.architecture, toolkit.loads_ptx}, toolkit).first->second;
}

Inspection inspect(int index) {
  const Driver& api = driver();
  if (index >= api.device_count) {
    fail<DeviceError>("there is no gpu:{}: the driver shows {} GPU{}", index, api.device_count,
                      api.device_count == 1 ? "" : "s");
  }
  const std::string doing = fmt::format("asking about gpu:{}", index);
  CUdevice device = 0;
  std::array<char, 256> name{};
  std::size_t memory = 0;
  api.check(api.cuDeviceGet(&device, index), doing);
  api.check(api.cuDeviceGetName(name.data(), name.size() - 1, device), doing);
  api.check(api.cuDeviceTotalMem(&memory, device), doing);
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    api.check(api.cuDeviceGetAttribute(&value, which, device), doing);
    return value;
  };
  const int own = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                  attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  if (own < kOldestArchitecture) {
    fail<DeviceError>("gpu:{} ({}) is sm_{}, and Surefit needs sm_{} or later", index, name.data(),
                      own, kOldestArchitecture);
  }
  const int architecture = architecture_for(own);
  const Toolkit toolkit{architecture, api.version, architecture != own};
  const CudaTarget target(architecture, attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                          attribute(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH) != 0);
  std::string nvrtc;
  try {
    nvrtc = compiler_for(toolkit).version();
  } catch (const DeviceError& error) {
    fail<DeviceError>("gpu:{} ({}): {}", index, name.data(), error.what());
  }
  const std::string detail =
      fmt::format("sm_{}{}, {} multiprocessors, driver for CUDA {}.{}, NVRTC {}", own,
                  toolkit.loads_ptx ? fmt::format(" used as sm_{}", architecture) : "",
                  target.multiprocessors(), api.version / 1000, api.version % 1000 / 10, nvrtc);
  // Not every driver tells the clocks. They are in kilohertz, and the memory moves its width in
  // bits twice in each cycle.
  const auto attribute_or_zero = [&](CUdevice_attribute which) {
    int value = 0;
    return api.cuDeviceGetAttribute(&value, which, device) == CUDA_SUCCESS ? value : 0;
  };
  const double clock = 1e3 * attribute_or_zero(CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
  const double bandwidth = 2e3 * attribute_or_zero(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                           attribute_or_zero(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
  return {target,
          toolkit,
          {Device::gpu(index), name.data(), detail, static_cast<std::int64_t>(memory)},
          speed_from(target, clock, bandwidth)};
}

bool driver_present() {
  return os::SharedLibrary(driver_file(kDriverLibrary), os::SharedLibrary::Mode::Lazy).is_open();
}

GpuSpeed speed_of(int index) { return inspect(index).speed; }

std::optional<GpuLoad> load_of(int index) {
  const Driver& api = driver();
  const Library& library = api.library;
  SUREFIT_IMPORT(cuDeviceGetPCIBusId);
  CUdevice device = 0;
  std::array<char, 32> address{};
  if (api.cuDeviceGet(&device, index) != CUDA_SUCCESS ||
      cuDeviceGetPCIBusId(address.data(), address.size() - 1, device) != CUDA_SUCCESS) {
    return std::nullopt;
  }
  return load_of_card(address.data());
}

DeviceList list_gpus() {
  DeviceList list;
  int count = 1;
  for (int index = 0; index < count; ++index) {
    try {
      count = driver().device_count;
      list.gpu_present = true;
      list.usable.push_back(inspect(index).info);
    } catch (const DeviceError& error) {
      list.gpu_problem = error.what();
    }
  }
  if (!list.usable.empty()) list.gpu_problem.clear();
  list.gpu_present = list.gpu_present || nvidia_hardware_present();
  return list;
}

}  // namespace surefit::cuda
