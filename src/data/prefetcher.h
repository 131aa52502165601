#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

#include "data/batch_source.h"
#include "data/worker_pool.h"

namespace surefit {

/// Runs one epoch of a source on a thread of its own, and hands its batches out as CPU tensors.
class Prefetcher final : private BatchSink {
 public:
  /// Keeps up to `depth` batches ready. Their tensors are new, and the taker's to keep.
  Prefetcher(std::shared_ptr<BatchSource> source, std::int64_t epoch, std::int64_t depth);
  ~Prefetcher() override;
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;

  /// Empty after the last batch. Throws what the source threw, in its turn.
  Tensors next(const Poll& poll = {});

 private:
  bool put(const BatchType& type, const Writer& write) override;
  int spare_threads() const override { return 1; }

  std::shared_ptr<BatchSource> source_;
  std::int64_t depth_;
  std::mutex mutex_;
  std::condition_variable has_room_;
  std::condition_variable has_batches_;
  std::deque<Tensors> ready_;
  bool produced_ = false;
  bool stopped_ = false;
  std::exception_ptr error_;
  std::thread producer_;
};

}  // namespace surefit
