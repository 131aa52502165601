#include "backend/cuda/gpu.h"

#include <algorithm>

#include "core/errors.h"
#include "ops/indexing.h"

namespace surefit::cuda {
namespace {

// Freed memory beyond this goes back to the system at the next wait.
constexpr cuuint64_t kKeptBytes = cuuint64_t{64} << 20;

void* as_pointer(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);
}  // NOLINT(*-int-to-ptr)

}  // namespace

Gpu::Gpu(int index, const Card& card) : index_(index), card_(card) {
  const Driver& api = driver();
  const std::string doing = fmt::format("opening gpu:{}", index);
  CUdevice device = 0;
  api.check(api.cuDeviceGet(&device, index), doing);
  api.check(api.cuDevicePrimaryCtxRetain(&context_, device), doing);
  const auto held = lock();
  api.check(api.cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), doing);
  api.check(api.cuEventCreate(&default_stream_reached_, CU_EVENT_DISABLE_TIMING), doing);
  api.check(api.cuStreamCreate(&copy_stream_, CU_STREAM_NON_BLOCKING), doing);

  int has_pools = 0;
  api.check(
      api.cuDeviceGetAttribute(&has_pools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, device),
      doing);
  if (has_pools != 0) {
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = index;
    cuuint64_t kept = kKeptBytes;
    api.check(api.cuMemPoolCreate(&pool_, &properties), doing);
    api.check(api.cuMemPoolSetAttribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept), doing);
  }

  // In host memory, so that looking at it after a wait costs no copy.
  void* flag = nullptr;
  CUdeviceptr mapped = 0;
  api.check(api.cuMemHostAlloc(&flag, sizeof(int), CU_MEMHOSTALLOC_DEVICEMAP), doing);
  api.check(api.cuMemHostGetDevicePointer(&mapped, flag, 0), doing);
  index_failed_ = static_cast<int*>(flag);
  *index_failed_ = 0;
  index_failed_on_device_ = as_pointer(mapped);
}

std::unique_lock<std::recursive_mutex> Gpu::lock() {
  std::unique_lock held(mutex_);
  // If this fails, so does the call that follows, which can say what it was for.
  driver().cuCtxSetCurrent(context_);
  return held;
}

Buffer Gpu::allocate(std::size_t bytes) {
  const Driver& api = driver();
  const auto held = lock();
  bytes = std::max<std::size_t>(bytes, 1);
  CUdeviceptr address = 0;
  const CUresult result = pool_ != nullptr
                              ? api.cuMemAllocFromPoolAsync(&address, bytes, pool_, stream_)
                              : api.cuMemAlloc(&address, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    std::size_t free = 0;
    std::size_t total = 0;
    api.cuMemGetInfo(&free, &total);
    fail<DeviceError>("out of memory on gpu:{}: needed {} MiB more, and {} of {} MiB are free",
                      index_, (bytes >> 20) + 1, free >> 20, total >> 20);
  }
  api.check(result, "allocating GPU memory");
  return {as_pointer(address), [this](void* memory) { release(on_device(memory)); }};
}

void Gpu::release(CUdeviceptr address) noexcept {
  const auto held = lock();
  if (pool_ != nullptr) {
    driver().cuMemFreeAsync(address, stream_);
  } else {
    wait();
    driver().cuMemFree(address);
  }
}

void Gpu::synchronize() {
  const auto held = lock();
  driver().check(driver().cuStreamSynchronize(stream_), "running on the GPU");
  if (*index_failed_ == 0) return;
  *index_failed_ = 0;
  fail_index_check();
}

void Gpu::wait() noexcept {
  const auto held = lock();
  driver().cuStreamSynchronize(stream_);
}

void Gpu::wait_for_all_streams() noexcept {
  const auto held = lock();
  driver().cuCtxSynchronize();
}

void Gpu::follow_default_stream() {
  const Driver& api = driver();
  const std::string_view doing = "waiting for another library's work";
  const auto held = lock();
  api.check(api.cuEventRecord(default_stream_reached_, CU_STREAM_LEGACY), doing);
  api.check(api.cuStreamWaitEvent(stream_, default_stream_reached_, 0), doing);
}

}  // namespace surefit::cuda
