#include <fmt/format.h>

#include <array>
#include <cctype>

#include "doctor/probes/child.h"
#include "doctor/probes/host.h"
#include "doctor/probes/nvidia.h"

namespace surefit::doctor {
namespace {

constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;

Gpu describe(const StatusLibrary& cuda, int device) {
  Gpu gpu{.vendor = "nvidia", .seen_by_cuda = true};
  std::array<char, 256> text{};
  if (cuda.status("cuDeviceGetName", text.data(), 255, device) == 0) gpu.name = text.data();
  if (cuda.status("cuDeviceGetPCIBusId", text.data(), 255, device) == 0) {
    for (char& letter : text) letter = static_cast<char>(std::tolower(letter));
    gpu.pci_address = text.data();
  }
  int major = 0;
  int minor = 0;
  if (cuda.status("cuDeviceGetAttribute", &major, kCapabilityMajor, device) == 0 &&
      cuda.status("cuDeviceGetAttribute", &minor, kCapabilityMinor, device) == 0) {
    gpu.compute_capability = fmt::format("{}.{}", major, minor);
  }
  if (std::size_t bytes = 0; cuda.status("cuDeviceTotalMem_v2", &bytes, device) == 0)
    gpu.memory_gb = static_cast<double>(bytes) / kGiB;
  return gpu;
}

}  // namespace

void ask_cuda(const std::string& library) {
  Snapshot facts;
  Driver& driver = facts.driver;
  const StatusLibrary cuda(library);
  if (!cuda.loaded() || cuda.symbol("cuInit") == nullptr) {
    const std::string reason = os::last_loader_error();
    driver.error = !reason.empty() ? reason : library + " could not be loaded";
    Child::report(facts);
    return;
  }
  if (const std::string file = os::library_holding(cuda.symbol("cuInit")); !file.empty())
    facts.libraries.push_back({.name = "libcuda.so.1", .dir = Path(file).parent_path()});
  if (const int version = cuda.get<int>("cuDriverGetVersion").value_or(0); version > 0)
    driver.cuda = cuda_version_name(version);
  Child::report(facts);

  const int result = cuda.status("cuInit", 0U);
  driver.cuda_error = result;
  if (result != 0) {
    const char* name = cuda.get<const char*>("cuGetErrorName", result).value_or(nullptr);
    driver.error = name != nullptr ? name : fmt::format("CUDA error {}", result);
  } else if (const auto count = cuda.get<int>("cuDeviceGetCount")) {
    driver.device_count = *count;
    for (int i = 0; i < *count; ++i) {
      if (int device = 0; cuda.status("cuDeviceGet", &device, i) == 0)
        facts.gpus.push_back(describe(cuda, device));
    }
  }
  Child::report(facts);
}

}  // namespace surefit::doctor
