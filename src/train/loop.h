#pragma once

// The one training loop.

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "surefit/history.h"
#include "surefit/variable.h"
#include "train/checks.h"
#include "train/hook.h"
#include "train/instrument.h"
#include "train/placement/placement.h"
#include "train/run_state.h"
#include "train/step_function.h"

namespace surefit {

struct TrainingJob {
  Phase training;
  std::optional<Phase> validation{};  ///< Run after each epoch, in order.
  std::int64_t epochs = 1;
  /// The batch size, the seed and the steps apply to rows, as in Batching. A source makes its own
  /// batches.
  std::int64_t batch_size = 32;
  std::optional<std::uint64_t> shuffle_seed{};
  std::optional<std::int64_t> steps_per_epoch{};
  bool tf32 = true;
  std::int64_t initial_epoch = 0;
  Checks checks{Checks()};
  /// Each makes an instrument for the run. `add_diagnostics` adds the guards and the profiler.
  std::vector<InstrumentFactory> instruments{};

  /// Overrides `initial_epoch` and `shuffle_seed`. The caller restores weights and optimizer.
  std::optional<RunState> resume{};
  /// Saves a checkpoint, and may throw. It is called with the device idle: before the first step of
  /// a new run, after each epoch unless that would take over 5% of the time, after the last epoch,
  /// every `checkpoint_seconds`, and on an interruption.
  std::function<void(const RunState&)> checkpoint{};
  double checkpoint_seconds = 60;
  /// The variables to leave out of a RunState, because the caller stores them. It is asked once
  /// the steps are traced, which may be what creates the optimizer's slots.
  std::function<Variables()> stored_elsewhere{};
  /// Once it is true, the run ends within about 0.1 s with `History::interrupted` set.
  const std::atomic<bool>* interrupt = nullptr;
};

/// Brings the data to the device, compiles the steps and runs the epochs. Throws TrainingError
/// if an instrument stops the run, or if a device that was asked for fails its verification.
History train(const TrainingJob& job, const Placement& placement,
              const std::vector<Hook*>& hooks = {});

}  // namespace surefit
