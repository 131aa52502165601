#pragma once

// The one training loop.

#include <cstdint>
#include <optional>
#include <vector>

#include "surefit/history.h"
#include "train/placement.h"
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
  virtual void on_progress(const Progress& /*progress*/) {}
  virtual void on_epoch_end(const Progress& /*progress*/) {}
  /// Not called for a finding that stops training: the TrainingError carries that.
  virtual void on_finding(const Finding& /*finding*/) {}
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
};

/// Moves the arrays to the device, compiles the steps and runs the epochs. Throws TrainingError
/// when the training metric named "loss" is not finite.
History train(const TrainingJob& job, const Placement& placement,
              const std::vector<Observer*>& observers = {});

}  // namespace surefit
