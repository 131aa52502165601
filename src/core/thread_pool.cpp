#include "core/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "core/os/process.h"
#include "core/os/threads.h"

namespace surefit {
namespace {

// A step's stages follow one another within microseconds, far sooner than a sleeping thread wakes.
// So threads spin this long before they sleep; an idle engine then uses no CPU time.
constexpr std::chrono::microseconds kSpinTime{500};

template <class Condition>
bool spin_until(const Condition& is_ready) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  for (unsigned turn = 1; turn % 64 != 0 || std::chrono::steady_clock::now() < deadline; ++turn) {
    if (is_ready()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }
  return false;
}

/// Lets one thread wait for what others do. It never yields: on a busy machine that would give the
/// core away for whole time slices, whereas a sleeper gets it back at once.
class Waiter {
 public:
  /// Returns when `is_ready()`, or when `wake` is called. While others are `in_a_job`, another is
  /// likely to follow. A large pool takes long to wake for that, so its threads spin for longer.
  template <class Condition>
  void wait(const Condition& is_ready, const std::atomic<bool>& in_a_job) {
    for (int spin = 0; spin == 0 || (spin < std::min(thread_count() / 2, 8) && in_a_job.load());
         ++spin) {
      if (spin_until(is_ready)) return;
    }
    std::unique_lock lock(mutex_);
    asleep_.store(true);
    if (!is_ready()) alarm_.wait(lock);
    asleep_.store(false);
  }

  /// Call after making the condition true.
  void wake() {
    if (!asleep_.load()) return;
    const std::lock_guard lock(mutex_);
    alarm_.notify_one();
  }

 private:
  std::atomic<bool> asleep_{false};
  std::mutex mutex_;
  std::condition_variable alarm_;
};

/// A job is over when its tasks are, not when every worker has reported: a worker that the system
/// has descheduled holds nothing up, since the others take its tasks. Workers look at a job only
/// after claiming one of its tasks, so they never see one that is over.
class Pool {
 public:
  explicit Pool(int threads) : seats_(threads) {}

  bool try_run(int tasks, int threads, void (*function)(const void*, int), const void* context) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    function_ = function;
    context_ = context;
    threads_.store(threads, std::memory_order_relaxed);
    unfinished_.store(tasks, std::memory_order_relaxed);
    for (int seat = 0; seat < threads; ++seat) {
      const auto rounds = static_cast<std::uint64_t>((tasks - seat + threads - 1) / threads);
      seats_[seat].rounds.store(rounds << 32);
    }
    for (int seat = 1; seat < threads; ++seat) wake(seat);
    work(0);
    const auto is_over = [&] { return unfinished_.load() == 0; };
    while (!is_over()) caller_.wait(is_over, busy_);
    const std::exception_ptr error = std::exchange(error_, nullptr);
    busy_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  struct alignas(128) Seat {
    // The round to end at in the high half, and the next round in the low half.
    std::atomic<std::uint64_t> rounds{0};
    bool started = false;
    Waiter worker;

    static bool any_left(std::uint64_t word) {
      return static_cast<std::uint32_t>(word) < word >> 32;
    }
    bool has_work() const { return any_left(rounds.load()); }
  };

  void wake(int index) {
    Seat& seat = seats_[index];
    if (!std::exchange(seat.started, true)) {
      try {
        std::thread([this, index] { serve(index); }).detach();
      } catch (const std::system_error&) {
        seat.started = false;  // No more threads are allowed just now: the others take its tasks.
      }
    } else {
      seat.worker.wake();
    }
  }

  void work(int own) {
    const int threads = std::max(threads_.load(std::memory_order_relaxed), own + 1);
    for (int distance = 0; distance < threads; ++distance) {
      const int index = (own + distance) % threads;
      std::atomic<std::uint64_t>& rounds = seats_[index].rounds;
      int done = 0;
      for (std::uint64_t word = rounds.load(); Seat::any_left(word);) {
        if (!rounds.compare_exchange_weak(word, word + 1)) continue;
        run_task(static_cast<int>(static_cast<std::uint32_t>(word)) *
                     threads_.load(std::memory_order_relaxed) +
                 index);
        ++done;
        word = rounds.load();
      }
      // Once for a seat, since every thread contends for this count.
      if (done > 0 && unfinished_.fetch_sub(done) == done) caller_.wake();
    }
  }

  void run_task(int task) {
    try {
      function_(context_, task);
    } catch (...) {
      const std::lock_guard lock(error_mutex_);
      if (!error_) error_ = std::current_exception();
    }
  }

  [[noreturn]] void serve(int index) {
    os::name_this_thread("surefit-worker");
    Seat& seat = seats_[index];
    while (true) {
      seat.worker.wait([&] { return seat.has_work(); }, busy_);
      work(index);
    }
  }

  std::vector<Seat> seats_;
  std::atomic<bool> busy_{false};
  void (*function_)(const void*, int) = nullptr;
  const void* context_ = nullptr;
  std::atomic<int> threads_{1};
  alignas(128) std::atomic<int> unfinished_{0};
  Waiter caller_;
  std::mutex error_mutex_;
  std::exception_ptr error_;
};

/// Never destroyed, since its workers never end. A forked child has none of them, and so gets a
/// pool of its own.
Pool& pool() {
  static Pool* instance = [] {
    os::call_in_forked_child([] { new (&pool()) Pool(thread_count()); });
    return new Pool(thread_count());
  }();
  return *instance;
}

}  // namespace

void run_tasks(int tasks, int threads, void (*function)(const void*, int), const void* context) {
  threads = std::min({threads, tasks, thread_count()});
  if (threads > 1 && pool().try_run(tasks, threads, function, context)) return;
  for (int task = 0; task < tasks; ++task) function(context, task);
}

}  // namespace surefit
