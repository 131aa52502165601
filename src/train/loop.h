#pragma once

// The one training loop.

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "surefit/history.h"
#include "surefit/variable.h"
#include "train/placement.h"
#include "train/run_state.h"
#include "train/task.h"

namespace surefit {

/// Where training stands.
struct Progress {
  std::int64_t epoch = 0;  ///< From 0.
  std::int64_t epochs = 0;
  std::int64_t steps_done = 0;  ///< In this epoch.
  std::int64_t steps = 0;
  double seconds = 0;  ///< Spent on this epoch's training so far.
  Logs logs{};         ///< Over this epoch so far. At its end, with validation's under "val_".
};

/// Told of training's course, always while the device is idle and the variables are current.
class Observer {
 public:
  virtual ~Observer() = default;

  /// Whether to interrupt epochs about ten times a second for `on_progress`. If no observer
  /// wants that, an epoch is one call to the device.
  virtual bool wants_progress() const { return false; }
  virtual void on_train_begin() {}
  /// Not called again for an epoch that a resumed run enters midway.
  virtual void on_epoch_begin(std::int64_t /*epoch*/) {}
  virtual void on_progress(const Progress& /*progress*/) {}
  /// May add to an epoch's logs, before they reach the history and any `on_epoch_end`.
  virtual void review_epoch(std::int64_t /*epoch*/, Logs& /*logs*/) {}
  virtual void on_epoch_end(const Progress& /*progress*/) {}
  /// Asked after each epoch.
  virtual bool wants_stop() const { return false; }
  /// Comes after the last checkpoint. Not called if the run is interrupted or fails.
  virtual void on_train_end() {}
  /// Not called for a finding that stops training: the TrainingError carries that.
  virtual void on_finding(const Finding& /*finding*/) {}

  /// What a resumed run must give to `restore`, which follows `on_train_begin`. All observers
  /// share one set of names.
  virtual NamedTensors state() const { return {}; }
  virtual void restore(const NamedTensors& /*state*/) {}
};

struct Phase {
  Task task;
  Rows rows;
};

struct TrainingJob {
  Phase training;
  std::optional<Phase> validation{};  ///< Run after each epoch, in order.
  std::int64_t epochs = 1;
  std::int64_t batch_size = 32;
  std::optional<std::uint64_t> shuffle_seed{};  ///< Without one, the rows are taken in order.
  bool tf32 = true;
  std::int64_t initial_epoch = 0;

  /// Overrides `initial_epoch` and `shuffle_seed`. The caller restores weights and optimizer.
  std::optional<RunState> resume{};
  /// Called with the device idle: before the first step of a run that is not resumed, after each
  /// epoch unless that would take over 5% of the time, after the last, every `checkpoint_seconds`,
  /// and on an interruption. May throw.
  std::function<void(const RunState&)> checkpoint{};
  double checkpoint_seconds = 60;
  /// The variables to leave out of a RunState, because the caller stores them. It is asked once
  /// the steps are traced, which may be what creates the optimizer's slots.
  std::function<Variables()> stored_elsewhere{};
  /// Once it is true, the run ends within about 0.1 s with `History::interrupted` set.
  const std::atomic<bool>* interrupt = nullptr;
};

/// Moves the arrays to the device, compiles the steps and runs the epochs. Throws TrainingError
/// when the training metric named "loss" is not finite.
History train(const TrainingJob& job, const Placement& placement,
              const std::vector<Observer*>& observers = {});

}  // namespace surefit
