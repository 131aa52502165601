#pragma once

#include <mutex>

#include "backend/cuda/codegen/generate.h"
#include "backend/cuda/driver.h"
#include "backend/cuda/toolkit.h"
#include "core/device.h"

namespace surefit::cuda {

/// An open card: its context, its memory, and the one stream that orders all its work.
class Gpu {
 public:
  Gpu(int index, const CudaTarget& target, const Toolkit& toolkit);

  /// Gives this thread the stream, and makes the context its current one. Every use of the card
  /// is under such a lock, so that nothing strays into a graph that is being captured.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock();

  const CudaTarget& target() const { return target_; }
  const Toolkit& toolkit() const { return toolkit_; }
  CUstream stream() const { return stream_; }
  /// For staged copies alone. `stream` is made to wait for each.
  CUstream copy_stream() const { return copy_stream_; }
  /// Runs beside `stream` from a `fork` until the `join`.
  CUstream side_stream() const { return side_stream_; }
  /// False, with nothing done, during a profile, which knows kernels by their order.
  [[nodiscard]] bool fork();
  void join() { make_wait(stream_, side_stream_); }
  CUmemoryPool pool() const { return pool_; }
  /// Where kernels report an index out of range.
  void* index_failed() const { return index_failed_on_device_; }

  /// Throws OutOfMemory if the card, or the user's cap, has no room.
  Buffer allocate(std::size_t bytes);
  /// At least so many bytes, which the cooperative launches on `stream` share. Their counters, at
  /// the start, begin as zeros.
  Buffer group_workspace(std::size_t bytes);
  std::size_t bytes_in_use();
  std::size_t most_bytes_used();
  /// On the card and under the cap.
  std::size_t free_bytes();
  /// Waits for the stream, and throws any error that its work met.
  void synchronize();
  /// The same for destructors: errors stay for the next call to find.
  void wait() noexcept;
  /// The same for every stream of the context, which other libraries share.
  void wait_for_all_streams() noexcept;
  /// Makes later work wait for what is now queued on CUDA's legacy default stream.
  void follow_default_stream() { make_wait(stream_, CU_STREAM_LEGACY); }

  /// `driver()`, for code that must not throw.
  const Driver& api() const noexcept { return api_; }

 private:
  void release(CUdeviceptr address, std::size_t bytes) noexcept;
  void make_wait(CUstream waiting, CUstream awaited);

  const Driver& api_ = driver();
  int index_;
  CudaTarget target_;
  Toolkit toolkit_;
  std::recursive_mutex mutex_;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  CUstream side_stream_ = nullptr;
  CUevent reached_ = nullptr;
  CUstream copy_stream_ = nullptr;
  CUmemoryPool pool_ = nullptr;  // Null where the driver has no stream-ordered allocator.
  std::weak_ptr<void> group_workspace_;
  std::size_t group_workspace_bytes_ = 0;
  std::size_t in_use_ = 0;
  std::size_t peak_ = 0;  // Since memory was last given back.
  std::size_t most_used_ = 0;
  volatile int* index_failed_ = nullptr;
  void* index_failed_on_device_ = nullptr;
};

/// That of `backend(index)`.
Gpu& opened_gpu(int index);

inline CUdeviceptr on_device(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

}  // namespace surefit::cuda
