#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "surefit/compile.h"
#include "surefit/variable.h"
#include "train/step_function.h"
#include "verify/upcoming_step.h"

namespace surefit {

/// A step function compiled to run over its data, epoch after epoch.
class EpochRunner {
 public:
  enum class Input { Ready, Late, Over };

  virtual ~EpochRunner() = default;

  /// The number of steps in the present epoch, or in the first if none has begun. Empty if the data
  /// does not say.
  virtual std::optional<std::int64_t> steps() const = 0;
  /// The step function's variables that a step changes.
  virtual Variables changed() const = 0;

  /// Starts an epoch, whose first `skipped` steps count as done. If none is skipped, it resets the
  /// metrics. Otherwise the caller must then restore the variables that `changed` lists.
  virtual void begin(std::int64_t epoch, std::int64_t skipped) = 0;
  /// Waits for the next batch, but not for much longer than `patience`. If the data failed, this
  /// throws its error once the batches before the failure have been used.
  virtual Input await(std::chrono::milliseconds patience) = 0;
  /// Once a batch is ready, runs from 1 to `most` steps and says how many. On a GPU this only
  /// queues them.
  virtual std::int64_t run(std::int64_t most) = 0;

  /// Up to how many steps share a fixed cost if they run in one call, as deferred updates do.
  virtual std::int64_t steps_that_share_work() const { return 1; }

  /// The step that `run` would take next. A batch must be ready.
  virtual UpcomingStep upcoming() { return {}; }
  /// Picks up changes to the step function and to its rows, and keeps its position in the epoch.
  /// Returns true if the step function had changed, in which case it is traced again.
  virtual bool refresh() = 0;
  /// Whether it could go on with the CPU after a WorkRefused. It could not if it is there already,
  /// or if its step is eager, and so may have been refused half way.
  virtual bool can_leave_gpu() const { return false; }
  /// Compiles again for the CPU, and keeps its position in the epoch.
  virtual void move_to_cpu() {}

  /// Returns the least value that any rank proposes. A decision that depends on a clock, a signal
  /// or anything else that can differ between ranks must go through this, so that all take the same
  /// steps.
  virtual std::int64_t agreed(std::int64_t proposal) { return proposal; }
  bool anywhere(bool holds) { return agreed(holds ? 0 : 1) == 0; }

  /// The metrics of the epoch so far. Waits for the device.
  virtual Logs read() = 0;
  /// Gives up what is left of the epoch.
  virtual void abandon() noexcept {}

  /// How long the device has had nothing to do in this epoch, for want of a batch.
  virtual double seconds_starved() const { return 0; }
  /// Returns the findings that were noted since the last call.
  std::vector<Finding> take_findings();
  void note(Finding finding);

 private:
  std::vector<Finding> findings_;
};

/// Whether SUREFIT_STREAM is 1.
bool streaming_is_forced();

/// Makes the runner for each phase on one device. Arrays are copied to the device whole, and only
/// once however many phases use them. They are streamed instead if they do not fit, if
/// SUREFIT_STREAM is 1, or if the step function is eager.
class EpochRunnerFactory {
 public:
  EpochRunnerFactory(Device device, bool tf32);

  std::unique_ptr<EpochRunner> operator()(const Phase& phase, const Batching& batching);

 private:
  /// Throws DeviceError if they would leave the steps too little memory.
  Rows resident(Rows rows);

  Device device_;
  CompileOptions options_;
  std::map<const TensorImpl*, std::weak_ptr<void>> copies_;
};

}  // namespace surefit
