#include "data/worker_pool.h"

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "core/os/threads.h"
#include "core/thread_pool.h"

namespace surefit {
namespace {

using Clock = std::chrono::steady_clock;

// About what it takes to wake a thread. Less work is not shared, and a shorter wait is spun.
constexpr std::chrono::microseconds kWakeTime{50};
constexpr std::chrono::milliseconds kPollTime{50};

template <class Condition>
void spin_briefly(const Condition& is_ready) {
  const Clock::time_point deadline = Clock::now() + kWakeTime;
  while (!is_ready() && Clock::now() < deadline) {
  }
}

}  // namespace

WorkerPool::~WorkerPool() {
  {
    const std::lock_guard lock(mutex_);
    dismissed_ = true;
  }
  has_job_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void WorkerPool::hire(std::int64_t count) {
  try {
    while (std::ssize(threads_) < count) threads_.emplace_back([this] { serve(); });
  } catch (const std::system_error&) {
    // No more threads are allowed just now, so those that there are do the work.
  }
}

void WorkerPool::run(std::int64_t count, const Body& body, const Poll& poll) {
  const std::int64_t threads = worth_sharing_ ? std::min<std::int64_t>(thread_count(), count) : 1;
  hire(threads - 1);
  {
    const std::lock_guard lock(mutex_);
    body_ = &body;
    grain_ = std::clamp<std::int64_t>(count / (std::int64_t{32} * thread_count()), 1, 64);
    next_ = 0;
    end_ = count;
    if (threads > 1) ++jobs_;
  }
  if (threads > 1) has_job_.notify_all();

  const Clock::time_point start = Clock::now();
  Clock::time_point next_poll = start;
  const Body polling = [&](std::int64_t item) {
    if (Clock::now() >= next_poll) {
      poll();
      next_poll = Clock::now() + kPollTime;
    }
    body(item);
  };
  const std::int64_t taken = work(poll ? polling : body);
  worth_sharing_ = (Clock::now() - start) * count > kWakeTime * taken;

  spin_briefly([&] { return working_ == 0; });
  std::unique_lock lock(mutex_);
  body_ = nullptr;
  is_idle_.wait(lock, [&] { return working_ == 0; });
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

// Items are handed out in rising order, so all those below one that throws are still done.
std::int64_t WorkerPool::work(const Body& body) {
  std::int64_t taken = 0;
  for (std::int64_t first = 0; (first = next_.fetch_add(grain_)) < end_;) {
    for (std::int64_t item = first; item < first + grain_ && item < end_; ++item, ++taken) {
      try {
        body(item);
      } catch (...) {
        const std::lock_guard lock(mutex_);
        if (item >= end_) continue;
        end_ = item;
        error_ = std::current_exception();
      }
    }
  }
  return taken;
}

void WorkerPool::serve() {
  os::name_this_thread("surefit-decode");
  for (std::uint64_t seen = 0;;) {
    spin_briefly([&] { return jobs_ != seen; });
    std::unique_lock lock(mutex_);
    has_job_.wait(lock, [&] { return dismissed_ || jobs_ != seen; });
    if (dismissed_) return;
    seen = jobs_;
    const Body* body = body_;
    if (body == nullptr) continue;
    ++working_;
    lock.unlock();
    work(*body);
    lock.lock();
    if (--working_ == 0) is_idle_.notify_one();
  }
}

}  // namespace surefit
