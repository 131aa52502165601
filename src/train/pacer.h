#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "train/observer.h"
#include "train/sweep.h"

namespace surefit {

/// Runs a sweep's epochs in stretches, between which the host can act. One ends with an observer's
/// group and, if anything wants progress, after about a tenth of a second.
class Pacer {
 public:
  struct Hooks {
    std::vector<Observer*> observers{};
    const std::atomic<bool>* interrupt = nullptr;
    /// Judges the logs after each stretch, by throwing.
    std::function<void()> inspect{};
    /// Called before each stretch, once its first batch has come and its groups have begun.
    std::function<void()> prepare{};
    /// Comes before `prepare` if the observers have changed the task, which was then traced anew.
    std::function<void()> retraced{};
    /// Called after each stretch but the last. Asks for progress.
    std::function<void()> pause{};
    /// Takes the sweep's findings in place of the observers.
    std::function<void(const Finding&)> report{};
    /// Comes before each `Sweep::run`, and may lower its number of steps.
    std::function<std::int64_t(std::int64_t most)> admit{};
  };

  explicit Pacer(Sweep& sweep) : sweep_(sweep) {}

  /// Runs the rest of the epoch that the sweep has begun, from `progress.steps_done` on, and keeps
  /// `progress` current. False if it was interrupted.
  bool finish(Progress& progress, const Hooks& hooks);
  /// The metrics of a whole epoch.
  Logs measure(const std::vector<Observer*>& observers);

 private:
  class Epoch;

  Sweep& sweep_;
  std::int64_t stretch_ = 1;  ///< The steps that take about a tenth of a second.
};

}  // namespace surefit
