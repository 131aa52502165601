#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace surefit {

/// Called about twenty times a second on a thread that waits for data. It throws to give up.
using Poll = std::function<void()>;

/// The threads that decode samples. They are apart from the compute pool, because they block on
/// files and run users' functions, which would leave a step on the CPU with a single thread.
class WorkerPool {
 public:
  using Body = std::function<void(std::int64_t item)>;

  WorkerPool() = default;
  ~WorkerPool();
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;

  /// Calls `body` for each item in [0, count), on the caller's thread and the worker pool's. If any
  /// throw, the lowest one's exception is rethrown, so that it does not depend on timing.
  void run(std::int64_t count, const Body& body, const Poll& poll = {});

 private:
  void hire(std::int64_t count);
  void serve();
  /// Takes items until none is left, and says how many it took.
  std::int64_t work(const Body& body);

  std::vector<std::thread> threads_;
  bool worth_sharing_ = true;  ///< Whether the last job was slow enough to share among threads.

  std::mutex mutex_;
  std::condition_variable has_job_;
  std::condition_variable is_idle_;
  const Body* body_ = nullptr;  ///< Null once the job takes no more threads.
  std::int64_t grain_ = 1;
  bool dismissed_ = false;
  std::exception_ptr error_;
  // All but `next_` change only under the lock. Any of them may be read without it.
  std::atomic<std::uint64_t> jobs_{0};
  std::atomic<int> working_{0};
  std::atomic<std::int64_t> end_{0};  ///< The count, or the lowest item that threw.
  std::atomic<std::int64_t> next_{0};
};

}  // namespace surefit
