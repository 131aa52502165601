#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace surefit {

/// Lets one thread at a time use a model. A thread that holds it may take it again.
///
/// A `fit` may last for days, and its data's threads may be the ones that ask. So while it steps,
/// other threads are refused instead of kept waiting. It lets go while its callbacks run, which may
/// hand the model to another thread.
class ModelLock {
 public:
  enum class Use { Brief, Fit };

  class Guard {
   public:
    /// Throws InputError, which names `model`, if another thread's `fit` is in the way.
    Guard(ModelLock& lock, const std::string& model, Use use);
    ~Guard();
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;

   private:
    ModelLock& lock_;
    Use use_;
  };

  /// Lets go of a lock that this thread's `fit` holds, and takes it back.
  class Pause {
   public:
    explicit Pause(ModelLock& lock);
    ~Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;

   private:
    ModelLock& lock_;
    int depth_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::thread::id owner_;  ///< While `depth_` is positive.
  int depth_ = 0;
  std::thread::id fitter_;  ///< While `fits_` is positive, paused or not.
  int fits_ = 0;
  bool stepping_ = false;  ///< Whether a fit holds the lock.
};

}  // namespace surefit
