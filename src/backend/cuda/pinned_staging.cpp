#include "backend/cuda/pinned_staging.h"

#include <algorithm>

namespace surefit::cuda {
namespace {

constexpr const char* kDoing = "streaming batches to the GPU";

using Event = std::shared_ptr<CUevent_st>;

Event make_event(Gpu& gpu) {
  const auto held = gpu.lock();
  CUevent event = nullptr;
  driver().check(driver().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), kDoing);
  return {event, [&gpu](CUevent done) {
            const auto again = gpu.lock();
            driver().cuEventDestroy(done);
          }};
}

/// The copy stream need not wait for the twin's readers, since the host has done so in `wait`.
class PinnedStaging final : public Staging {
 public:
  explicit PinnedStaging(Gpu& gpu) : gpu_(gpu), copied_(make_event(gpu)), used_(make_event(gpu)) {}

  std::byte* host(std::size_t bytes) override {
    if (bytes > host_bytes_) {
      const std::size_t size = std::max(bytes, host_bytes_ + host_bytes_ / 2);
      const auto held = gpu_.lock();
      void* memory = nullptr;
      driver().check(driver().cuMemHostAlloc(&memory, size, 0), "pinning host memory for batches");
      host_ = Buffer(memory, [&gpu = gpu_](void* pinned) {
        const auto again = gpu.lock();
        gpu.wait();  // The stream waits for every copy that was sent.
        driver().cuMemFreeHost(pinned);
      });
      host_bytes_ = size;
    }
    return static_cast<std::byte*>(host_.get());
  }

  Buffer send(std::span<const ByteRange> parts) override {
    const Driver& api = driver();
    const auto held = gpu_.lock();
    if (twin_bytes_ < host_bytes_) {
      twin_ = gpu_.allocate(host_bytes_);
      twin_bytes_ = host_bytes_;
      gpu_.wait();  // An allocation is ordered on the stream, and another will write to it.
    }
    for (const auto& [first, size] : parts) {
      api.check(api.cuMemcpyHtoDAsync(on_device(twin_.get()) + first, host(0) + first, size,
                                      gpu_.copy_stream()),
                kDoing);
    }
    api.check(api.cuEventRecord(copied_.get(), gpu_.copy_stream()), kDoing);
    api.check(api.cuStreamWaitEvent(gpu_.stream(), copied_.get(), 0), kDoing);
    return twin_;
  }

  void mark() override {
    const auto held = gpu_.lock();
    driver().check(driver().cuEventRecord(used_.get(), gpu_.stream()), kDoing);
  }

  bool is_free() override {
    const auto held = gpu_.lock();
    const CUresult result = driver().cuEventQuery(used_.get());
    if (result != CUDA_ERROR_NOT_READY) driver().check(result, "running on the GPU");
    return result == CUDA_SUCCESS;
  }

  void wait() override {
    gpu_.lock().unlock();  // This needs the context, but leaves the stream to other threads.
    driver().check(driver().cuEventSynchronize(used_.get()), "running on the GPU");
  }

 private:
  Gpu& gpu_;
  Event copied_;
  Event used_;
  Buffer host_;
  Buffer twin_;
  std::size_t host_bytes_ = 0;
  std::size_t twin_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Staging> make_pinned_staging(Gpu& gpu) {
  return std::make_unique<PinnedStaging>(gpu);
}

}  // namespace surefit::cuda
