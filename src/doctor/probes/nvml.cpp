#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "doctor/probes/child.h"
#include "doctor/probes/host.h"
#include "doctor/probes/nvidia.h"

namespace surefit::doctor {
namespace {

// The types and constants of nvml.h.
using NvmlDevice = void*;
struct PciInfo {
  std::array<char, 16> short_address;
  unsigned domain, bus, device, id, subsystem;
  std::array<char, 32> address;
};
struct Memory {
  std::uint64_t total, free, used;
};
struct Utilization {
  unsigned gpu, memory;
};
struct ProcessInfo {
  unsigned pid;
  std::uint64_t bytes;
  unsigned gpu_instance, compute_instance;
};
constexpr int kGpuIsLost = 15;
constexpr int kMultiprocessorClock = 1;
constexpr int kCoreSensor = 0;
constexpr int kSlowdownThreshold = 1;
constexpr int kUncorrected = 1;
constexpr int kSinceDriverLoad = 0;
constexpr std::uint64_t kNotAvailable = ~std::uint64_t{0};
constexpr std::array<std::pair<std::uint64_t, const char*>, 6> kThrottleReasons{{
    {0x01, "idle"},
    {0x02, "application_clocks"},
    {0x04, "power_cap"},
    {0x08, "hardware_slowdown"},
    {0x60, "thermal"},
    {0x80, "power_brake"},
}};

template <class... Arguments>
Text text_from(const StatusLibrary& nvml, const char* name, Arguments... arguments) {
  std::array<char, 256> text{};
  return nvml.status(name, arguments..., text.data(), 255U) == 0 ? text.data() : Text();
}

void add_identity(const StatusLibrary& nvml, NvmlDevice card, Gpu& gpu) {
  gpu.name = text_from(nvml, "nvmlDeviceGetName", card);
  gpu.uuid = text_from(nvml, "nvmlDeviceGetUUID", card);
  if (const auto pci = nvml.get<PciInfo>("nvmlDeviceGetPciInfo_v3", card)) {
    gpu.pci_address = fmt::format("{:04x}:{:02x}:{:02x}.0", pci->domain, pci->bus, pci->device);
    gpu.pci_id = fmt::format("{:04x}:{:04x}", pci->id & 0xffff, pci->id >> 16);
  }
  int major = 0;
  if (const auto minor = nvml.get<int>("nvmlDeviceGetCudaComputeCapability", card, &major))
    gpu.compute_capability = fmt::format("{}.{}", major, *minor);
}

void add_users(const StatusLibrary& nvml, NvmlDevice card, Gpu& gpu) {
  if (const auto memory = nvml.get<Memory>("nvmlDeviceGetMemoryInfo", card)) {
    gpu.memory_gb = static_cast<double>(memory->total) / kGiB;
    gpu.free_memory_gb = static_cast<double>(memory->free) / kGiB;
  }
  if (const auto use = nvml.get<Utilization>("nvmlDeviceGetUtilizationRates", card))
    gpu.utilization_percent = use->gpu;
  for (const std::string kind : {"Compute", "Graphics"}) {
    std::vector<ProcessInfo> found(1024);
    unsigned count = found.size();
    const auto ask = [&](const char* version) {
      const std::string name = "nvmlDeviceGet" + kind + "RunningProcesses" + version;
      return nvml.status(name.c_str(), card, &count, found.data()) == 0;
    };
    if (!ask("_v3") && !ask("_v2")) continue;
    found.resize(std::min<std::size_t>(count, found.size()));
    for (const ProcessInfo& process : found) {
      const auto same = [&](const Process& other) { return other.pid == process.pid; };
      if (kind == "Graphics" && std::ranges::any_of(gpu.processes, same)) continue;
      gpu.processes.push_back({.pid = process.pid,
                               .memory_gb = process.bytes == kNotAvailable
                                                ? Number()
                                                : static_cast<double>(process.bytes) / kGiB});
    }
    gpu.other_processes = !gpu.processes.empty();
  }
}

void add_speed_limits(const StatusLibrary& nvml, NvmlDevice card, Gpu& gpu) {
  const auto number = [&](const char* name, auto... arguments) -> Number {
    const unsigned value = nvml.get<unsigned>(name, card, arguments...).value_or(0);
    return value == 0 ? Number() : value;  // Virtual cards answer 0 for what they do not know.
  };
  const auto watts = [&](const char* name) -> Number {
    const Number milliwatts = number(name);
    return milliwatts ? *milliwatts / 1000 : milliwatts;
  };
  gpu.temperature_c = number("nvmlDeviceGetTemperature", kCoreSensor);
  gpu.slowdown_temperature_c = number("nvmlDeviceGetTemperatureThreshold", kSlowdownThreshold);
  gpu.clock_mhz = number("nvmlDeviceGetClockInfo", kMultiprocessorClock);
  gpu.max_clock_mhz = number("nvmlDeviceGetMaxClockInfo", kMultiprocessorClock);
  gpu.power_limit_w = watts("nvmlDeviceGetEnforcedPowerLimit");
  gpu.default_power_limit_w = watts("nvmlDeviceGetPowerManagementDefaultLimit");
  gpu.pcie_width = number("nvmlDeviceGetCurrPcieLinkWidth");
  gpu.pcie_max_width = number("nvmlDeviceGetMaxPcieLinkWidth");
  gpu.pcie_generation = number("nvmlDeviceGetCurrPcieLinkGeneration");
  gpu.pcie_max_generation = number("nvmlDeviceGetMaxPcieLinkGeneration");
  auto reasons = nvml.get<std::uint64_t>("nvmlDeviceGetCurrentClocksEventReasons", card);
  if (!reasons)
    reasons = nvml.get<std::uint64_t>("nvmlDeviceGetCurrentClocksThrottleReasons", card);
  for (const auto& [bits, name] : kThrottleReasons) {
    if ((reasons.value_or(0) & bits) != 0) gpu.throttle_reasons.emplace_back(name);
  }
}

void add_modes(const StatusLibrary& nvml, NvmlDevice card, Gpu& gpu) {
  if (const auto mode = nvml.get<int>("nvmlDeviceGetComputeMode", card))
    gpu.compute_mode = *mode == 0 ? "default" : *mode == 2 ? "prohibited" : "exclusive_process";
  if (unsigned mig = 0; nvml.get<unsigned>("nvmlDeviceGetMigMode", card, &mig))
    gpu.mig_enabled = mig != 0;
  const auto slots = nvml.get<unsigned>("nvmlDeviceGetMaxMigDeviceCount", card);
  if (gpu.mig_enabled == true && slots) {
    int instances = 0;
    for (unsigned slot = 0; slot < *slots; ++slot)
      instances += nvml.get<NvmlDevice>("nvmlDeviceGetMigDeviceHandleByIndex", card, slot) ? 1 : 0;
    gpu.mig_instances = instances;
  }
  gpu.uncorrected_ecc_errors =
      nvml.get<std::uint64_t>("nvmlDeviceGetTotalEccErrors", card, kUncorrected, kSinceDriverLoad);
}

}  // namespace

void ask_nvml(const std::string& library) {
  const StatusLibrary nvml(library);
  const int result = nvml.loaded() ? nvml.status("nvmlInit_v2") : StatusLibrary::kMissing;
  if (result == StatusLibrary::kMissing) return;
  Snapshot facts;
  facts.driver.nvml_error = result;
  facts.driver.nvidia_smi_works = result == 0;
  if (result == 0) {
    facts.driver.version = text_from(nvml, "nvmlSystemGetDriverVersion");
    if (const int version = nvml.get<int>("nvmlSystemGetCudaDriverVersion").value_or(0))
      facts.driver.cuda = cuda_version_name(version);
    facts.gpu_count = nvml.get<unsigned>("nvmlDeviceGetCount_v2");
  }
  Child::report(facts);

  for (unsigned index = 0; index < facts.gpu_count.value_or(0); ++index) {
    NvmlDevice card = nullptr;
    const int status = nvml.status("nvmlDeviceGetHandleByIndex_v2", index, &card);
    if (status != 0 && status != kGpuIsLost) continue;
    Gpu gpu{.vendor = "nvidia", .index = index, .seen_by_nvml = status == 0, .lost = status != 0};
    if (status == 0) {
      add_identity(nvml, card, gpu);
      add_users(nvml, card, gpu);
      add_speed_limits(nvml, card, gpu);
      add_modes(nvml, card, gpu);
    }
    facts.gpus.push_back(gpu);
    Child::report(facts);
  }
}

}  // namespace surefit::doctor
