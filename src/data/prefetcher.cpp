#include "data/prefetcher.h"

#include <chrono>
#include <utility>

#include "core/os/threads.h"
#include "core/tensor_impl.h"

namespace surefit {

Prefetcher::Prefetcher(std::shared_ptr<BatchSource> source, std::int64_t epoch, std::int64_t depth)
    : source_(std::move(source)), depth_(depth) {
  source_->begin(epoch);
  producer_ = std::thread([this] {
    os::name_this_thread("surefit-batches");
    std::exception_ptr error;
    try {
      source_->produce(*this);
    } catch (...) {
      error = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    error_ = std::move(error);
    produced_ = true;
    has_batches_.notify_all();
  });
}

Prefetcher::~Prefetcher() {
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  has_room_.notify_one();
  source_->cancel();
  producer_.join();
}

bool Prefetcher::put(const BatchType& type, const Writer& write) {
  std::unique_lock lock(mutex_);
  has_room_.wait(lock, [&] { return stopped_ || std::ssize(ready_) < depth_; });
  if (stopped_) return false;
  lock.unlock();

  Tensors batch;
  std::vector<std::span<std::byte>> arrays;
  for (const TensorType& array : type) {
    batch.push_back(uninitialized(array));
    arrays.emplace_back(static_cast<std::byte*>(mutable_data(batch.back())), array.bytes());
  }
  write(arrays);
  lock.lock();
  ready_.push_back(std::move(batch));
  has_batches_.notify_one();
  return true;
}

Tensors Prefetcher::next(const Poll& poll) {
  constexpr std::chrono::milliseconds kPatience{50};
  std::unique_lock lock(mutex_);
  while (!has_batches_.wait_for(lock, kPatience, [&] { return produced_ || !ready_.empty(); })) {
    lock.unlock();
    if (poll) poll();
    lock.lock();
  }
  if (ready_.empty()) {
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
    return {};
  }
  Tensors batch = std::move(ready_.front());
  ready_.pop_front();
  has_room_.notify_one();
  return batch;
}

}  // namespace surefit
