#include <algorithm>
#include <filesystem>
#include <string>

#include "backend/cuda/cuda_backend.h"
#include "core/os/machine.h"

namespace surefit::cuda {

bool nvidia_hardware_present() {
  constexpr std::uint32_t kNvidia = 0x10de;
  std::error_code error;
  return std::filesystem::exists("/dev/nvidiactl", error) ||
         std::ranges::count(os::display_vendors(), kNvidia) > 0;
}

}  // namespace surefit::cuda
