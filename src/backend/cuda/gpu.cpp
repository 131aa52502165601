#include "backend/cuda/gpu.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "backend/cuda/codegen/spread_tiling.h"
#include "core/errors.h"
#include "core/out_of_memory.h"
#include "ops/indexing.h"
#include "runtime/timing.h"

namespace surefit::cuda {
namespace {

// Freed memory beyond this goes back to the system at the next wait.
constexpr cuuint64_t kKeptBytes = cuuint64_t{64} << 20;

void* as_pointer(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);
}  // NOLINT(*-int-to-ptr)

}  // namespace

Gpu::Gpu(int index, const CudaTarget& target, const Toolkit& toolkit)
    : index_(index), target_(target), toolkit_(toolkit) {
  const Driver& api = driver();
  const std::string doing = fmt::format("opening gpu:{}", index);
  CUdevice device = 0;
  api.check(api.cuDeviceGet(&device, index), doing);
  api.check(api.cuDevicePrimaryCtxRetain(&context_, device), doing);
  const auto held = lock();
  api.check(api.cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), doing);
  api.check(api.cuStreamCreate(&side_stream_, CU_STREAM_NON_BLOCKING), doing);
  api.check(api.cuEventCreate(&reached_, CU_EVENT_DISABLE_TIMING), doing);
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
  api_.cuCtxSetCurrent(context_);
  return held;
}

Buffer Gpu::allocate(std::size_t bytes) {
  const Driver& api = driver();
  const auto held = lock();
  bytes = std::max<std::size_t>(bytes, 1);
  const std::uint64_t limit = gpu_memory_limit();
  if (in_use_ + bytes > limit) {
    throw OutOfMemory(
        fmt::format("out of memory on gpu:{}: needed {} more, and {} are free under the cap of {}",
                    index_, describe_bytes(bytes), describe_bytes(free_bytes()),
                    describe_bytes(limit)),
        OutOfMemory::kGpu);
  }
  CUdeviceptr address = 0;
  const auto take = [&] {
    return pool_ != nullptr ? api.cuMemAllocFromPoolAsync(&address, bytes, pool_, stream_)
                            : api.cuMemAlloc(&address, bytes);
  };
  CUresult result = take();
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    const std::size_t free = free_bytes();  // It waits, which may release enough.
    result = take();
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      throw OutOfMemory(
          fmt::format(
              "out of memory on gpu:{}: needed {} more, and {} are free; this process holds {}",
              index_, describe_bytes(bytes), describe_bytes(free), describe_bytes(in_use_)),
          OutOfMemory::kGpu);
    }
  }
  api.check(result, "allocating GPU memory");
  in_use_ += bytes;
  peak_ = std::max(peak_, in_use_);
  most_used_ = std::max(most_used_, in_use_);
  return {as_pointer(address), [this, bytes](void* memory) { release(on_device(memory), bytes); }};
}

Buffer Gpu::group_workspace(std::size_t bytes) {
  const auto held = lock();
  Buffer workspace = group_workspace_.lock();
  if (workspace != nullptr && bytes <= group_workspace_bytes_) return workspace;
  workspace = allocate(std::bit_ceil(bytes));
  const std::vector<char> zeros(kGroupCounterBytes);
  api_.check(
      api_.cuMemcpyHtoDAsync(on_device(workspace.get()), zeros.data(), zeros.size(), stream_),
      "copying to the GPU");
  group_workspace_ = workspace;
  group_workspace_bytes_ = std::bit_ceil(bytes);
  return workspace;
}

std::size_t Gpu::bytes_in_use() {
  const auto held = lock();
  return in_use_;
}

std::size_t Gpu::most_bytes_used() {
  const auto held = lock();
  return most_used_;
}

std::size_t Gpu::free_bytes() {
  const auto held = lock();
  wait();  // What was freed goes back to the system.
  std::size_t free = 0;
  std::size_t total = 0;
  driver().check(driver().cuMemGetInfo(&free, &total), "asking for the GPU's free memory");
  const std::uint64_t limit = gpu_memory_limit();
  return std::min(free, limit - std::min(in_use_, limit));
}

void Gpu::release(CUdeviceptr address, std::size_t bytes) noexcept {
  const auto held = lock();
  in_use_ -= bytes;
  if (pool_ != nullptr) {
    api_.cuMemFreeAsync(address, stream_);
    // The pool shrinks only at a wait, and none may come once the work is over.
    if (peak_ > kKeptBytes && in_use_ < peak_ / 8) {
      wait();
      peak_ = in_use_;
    }
  } else {
    wait();
    api_.cuMemFree(address);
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
  api_.cuStreamSynchronize(stream_);
}

void Gpu::wait_for_all_streams() noexcept {
  const auto held = lock();
  api_.cuCtxSynchronize();
}

bool Gpu::fork() {
  if (KernelLog::current() != nullptr) return false;
  make_wait(side_stream_, stream_);
  return true;
}

void Gpu::make_wait(CUstream waiting, CUstream awaited) {
  const Driver& api = driver();
  const std::string_view doing = "making one stream wait for another";
  const auto held = lock();
  api.check(api.cuEventRecord(reached_, awaited), doing);
  api.check(api.cuStreamWaitEvent(waiting, reached_, 0), doing);
}

}  // namespace surefit::cuda
