#pragma once

#include <cstdint>
#include <optional>

#include "compile/step.h"
#include "surefit/random.h"
#include "surefit/variable.h"
#include "train/task.h"

namespace surefit {

/// A task compiled to run over rows that lie on the device, epoch after epoch. Each step finds
/// its own batch through a cursor on the device, so the host only says how many steps to run.
class Sweep {
 public:
  /// With a seed the rows are shuffled, in an order that depends only on it and on the number of
  /// epochs begun before. `options.device` must be where the arrays are.
  Sweep(Task task, const Rows& rows, std::int64_t batch_size,
        std::optional<std::uint64_t> shuffle_seed, const CompileOptions& options);

  /// In an epoch, with the shorter last batch.
  std::int64_t steps() const { return full_steps_ + (last_step_ ? 1 : 0); }
  std::int64_t steps_done() const { return steps_done_; }

  /// The task's variables that a step changes.
  Variables changed() const;

  /// Shuffles from here on as if `count` more epochs had been begun.
  void skip_epochs(std::int64_t count);
  /// Takes `count` steps of this epoch as done. The caller restores what they `changed`.
  void skip_steps(std::int64_t count);

  /// Starts an epoch: shuffles, rewinds and resets the metrics.
  void begin();
  /// Runs the next `count` steps, or as many as are left. On a GPU this only queues them.
  void run(std::int64_t count);
  /// The metrics of the epoch so far. Waits for the device.
  Logs read() const;

 private:
  Task task_;
  std::int64_t batch_size_;
  std::int64_t full_steps_ = 0;
  std::int64_t steps_done_ = 0;
  Variable metrics_;
  Variable cursor_;  ///< A place in the order when shuffling, and a row of the arrays otherwise.
  std::optional<random::Generator> keys_;
  std::optional<Step> begin_;
  std::optional<Step> full_step_;
  std::optional<Step> last_step_;
  std::optional<Step> read_;
};

}  // namespace surefit
