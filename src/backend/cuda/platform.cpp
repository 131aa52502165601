#include "backend/cuda/platform.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "backend/cuda/activity.h"
#include "backend/cuda/codegen/generate.h"
#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/nccl.h"
#include "backend/cuda/speed.h"

namespace surefit::cuda {
namespace {

class CudaPlatform final : public GpuPlatform {
 public:
  bool may_have_gpu() const override { return nvidia_hardware_present() || driver_present(); }
  DeviceList list() const override { return list_gpus(); }
  bool is_restricted() const override { return std::getenv("CUDA_VISIBLE_DEVICES") != nullptr; }
  GpuSpeed speed_of(int index) const override { return cuda::speed_of(index); }
  std::optional<GpuLoad> load_of(int index) const override { return cuda::load_of(index); }
  Backend& backend(int index) const override { return cuda::backend(index); }

  bool is_open(int index) const override { return cuda::is_open(index); }
  bool any_is_open() const override { return cuda::any_is_open(); }
  std::size_t bytes_in_use(int index) const override { return cuda::bytes_in_use(index); }
  std::size_t most_bytes_used(int index) const override { return cuda::most_bytes_used(index); }
  const Target& typical_target() const override { return h100_; }
  GpuSpeed best_speed() const override { return speed_from(h100_, 1.98e9, 3.35e12); }
  bool computes_with(std::string_view library) const override {
    constexpr std::array kStems{"libcuda.so", "libnvrtc.so", "libcublasLt.so", "libcudnn.so"};
    return std::ranges::any_of(kStems, [&](const char* stem) { return library.starts_with(stem); });
  }

  void follow_default_stream(int index) const override { cuda::follow_default_stream(index); }
  void wait_for_own_stream(int index) const noexcept override { cuda::wait_for_own_stream(index); }
  void wait_for_all_streams(int index) const noexcept override {
    cuda::wait_for_all_streams(index);
  }

  Communicators connect(const std::vector<int>& indices) const override {
    return connect_cards(indices);
  }
  std::unique_ptr<Communicator> connect_rank(
      int index, Shard shard,
      const std::function<void(std::span<std::byte>)>& broadcast) const override {
    return connect_card(index, shard, broadcast);
  }

  std::unique_ptr<ActivityRecorder> record_activity(int index) const override {
    return cuda::record_activity(index);
  }
  std::string match_activities(std::vector<Activity>& activities, KernelLog& log) const override {
    return cuda::match_activities(activities, log);
  }

 private:
  CudaTarget h100_{90, 132};
};

}  // namespace

const GpuPlatform& platform() {
  // It is never destroyed, because tensors may be freed while the process exits.
  static const auto* const instance = new CudaPlatform;
  return *instance;
}

}  // namespace surefit::cuda
