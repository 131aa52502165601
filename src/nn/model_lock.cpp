#include "nn/model_lock.h"

#include <utility>

#include "core/errors.h"

namespace surefit {

ModelLock::Guard::Guard(ModelLock& lock, const std::string& model, Use use)
    : lock_(lock), use_(use) {
  const std::thread::id self = std::this_thread::get_id();
  std::unique_lock held(lock.mutex_);
  const auto is_refused = [&] {
    return lock.fits_ > 0 && lock.fitter_ != self && (lock.stepping_ || use == Use::Fit);
  };
  lock.changed_.wait(held, [&] { return lock.depth_ == 0 || lock.owner_ == self || is_refused(); });
  if (is_refused()) {
    fail(
        "\"{}\" is being trained by another thread; wait until that fit returns, or use the model "
        "from one of its callbacks",
        model);
  }
  lock.owner_ = self;
  ++lock.depth_;
  if (use != Use::Fit) return;
  lock.fitter_ = self;
  ++lock.fits_;
  lock.stepping_ = true;
  lock.changed_.notify_all();
}

ModelLock::Guard::~Guard() {
  const std::lock_guard held(lock_.mutex_);
  --lock_.depth_;
  if (use_ == Use::Fit) {
    --lock_.fits_;
    lock_.stepping_ = false;
  }
  lock_.changed_.notify_all();
}

ModelLock::Pause::Pause(ModelLock& lock) : lock_(lock) {
  const std::lock_guard held(lock.mutex_);
  depth_ = std::exchange(lock.depth_, 0);
  lock.stepping_ = false;
}

ModelLock::Pause::~Pause() {
  std::unique_lock held(lock_.mutex_);
  lock_.changed_.wait(held, [&] { return lock_.depth_ == 0; });
  lock_.owner_ = std::this_thread::get_id();
  lock_.depth_ = depth_;
  lock_.stepping_ = true;
  lock_.changed_.notify_all();
}

}  // namespace surefit
