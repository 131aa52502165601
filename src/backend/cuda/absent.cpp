// What stands for the CUDA back end in a build with SUREFIT_CUDA=OFF.

#include "backend/cuda/cuda_backend.h"

#include "backend/cuda/activity.h"
#include "backend/cuda/nccl.h"
#include "surefit/error.h"

namespace surefit::cuda {
namespace {

constexpr const char* kProblem =
    "this Surefit was built without CUDA. Build it again without SUREFIT_CUDA=OFF";

}  // namespace

Backend& backend(int /*index*/) { throw DeviceError(kProblem); }

void follow_default_stream(int /*index*/) { throw DeviceError(kProblem); }
void wait_for_own_stream(int /*index*/) noexcept {}
void wait_for_all_streams(int /*index*/) noexcept {}

Communicators connect_cards(const std::vector<int>& /*cards*/) { throw DeviceError(kProblem); }
std::unique_ptr<Communicator> connect_card(
    int /*card*/, Shard /*shard*/, const std::function<void(std::span<std::byte>)>& /*broadcast*/) {
  throw DeviceError(kProblem);
}

std::unique_ptr<ActivityRecorder> record_activity(int /*index*/) { throw DeviceError(kProblem); }

GpuSpeed speed_of(int /*index*/) { throw DeviceError(kProblem); }
std::optional<GpuLoad> load_of(int /*index*/) { return std::nullopt; }
bool is_open(int /*index*/) { return false; }
bool any_is_open() { return false; }
std::size_t bytes_in_use(int /*index*/) { return 0; }
std::size_t most_bytes_used(int /*index*/) { return 0; }
bool driver_present() { return false; }

DeviceList list_gpus() {
  return {.gpu_problem = kProblem, .gpu_present = nvidia_hardware_present()};
}

}  // namespace surefit::cuda
