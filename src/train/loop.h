#pragma once

// The one training loop.

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "diagnostics/guards/guards.h"
#include "diagnostics/profile/profiler.h"
#include "surefit/history.h"
#include "surefit/variable.h"
#include "train/checks.h"
#include "train/hook.h"
#include "train/placement/placement.h"
#include "train/run_state.h"
#include "train/step_function.h"

namespace surefit {

struct TrainingJob {
  Phase training;
  std::optional<Phase> validation{};  ///< Run after each epoch, in order.
  std::int64_t epochs = 1;
  /// These three are for rows, as in Batching. A source makes its own batches.
  std::int64_t batch_size = 32;
  std::optional<std::uint64_t> shuffle_seed{};
  std::optional<std::int64_t> steps_per_epoch{};
  bool tf32 = true;
  std::int64_t initial_epoch = 0;
  Checks checks{Checks()};
  GuardContext guarding{};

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
  /// For a caller whose hook validates. Asked after each epoch's `on_epoch_end`.
  std::function<std::optional<Validated>()> validated_elsewhere{};
  ProfileOptions profile{};
};

/// Brings the data to the device, compiles the steps and runs the epochs. Throws TrainingError
/// when the training metric named "loss", or a weight, is not finite.
History train(const TrainingJob& job, const Placement& placement,
              const std::vector<Hook*>& hooks = {});

}  // namespace surefit
