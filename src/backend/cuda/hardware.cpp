#include <filesystem>
#include <fstream>
#include <string>

#include "backend/cuda/cuda_backend.h"

namespace surefit::cuda {

bool nvidia_hardware_present() {
  std::error_code error;
  if (std::filesystem::exists("/dev/nvidiactl", error)) return true;
  for (const auto& device : std::filesystem::directory_iterator("/sys/bus/pci/devices", error)) {
    std::string vendor;
    std::string kind;
    std::ifstream(device.path() / "vendor") >> vendor;
    std::ifstream(device.path() / "class") >> kind;
    // NVIDIA's vendor number, and the PCI class of display and 3D controllers.
    if (vendor == "0x10de" && kind.starts_with("0x03")) return true;
  }
  return false;
}

}  // namespace surefit::cuda
