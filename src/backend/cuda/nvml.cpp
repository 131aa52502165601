#include "backend/cuda/nvml.h"

#include "backend/cuda/library.h"
#include "surefit/error.h"

namespace surefit::cuda {
namespace {

// nvml.h is not among the toolkit's core headers, so the little that is used is declared here.
// Every call returns 0 for success.
struct Utilization {
  unsigned gpu, memory;
};
struct Memory {
  std::uint64_t total, free, used;
};

struct Nvml {
  template <class... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    return reinterpret_cast<int (*)(Arguments...)>(library.symbol(name))(arguments...) == 0;
  }

  Library library =
      Library::from_system("NVML was not found", "libnvidia-ml.so.1", "Install the driver");
  bool started = call("nvmlInit_v2");
};

}  // namespace

std::optional<GpuLoad> load_of_card(const std::string& pci_address) {
  try {
    static const Nvml* const nvml = new Nvml;
    void* card = nullptr;
    Memory memory{};
    Utilization use{};
    if (!nvml->started ||
        !nvml->call("nvmlDeviceGetHandleByPciBusId_v2", pci_address.c_str(), &card) ||
        !nvml->call("nvmlDeviceGetMemoryInfo", card, &memory)) {
      return std::nullopt;
    }
    nvml->call("nvmlDeviceGetUtilizationRates", card, &use);  // Not every card has it.
    return GpuLoad{static_cast<int>(use.gpu), memory.free, memory.total};
  } catch (const DeviceError&) {
    return std::nullopt;
  }
}

}  // namespace surefit::cuda
