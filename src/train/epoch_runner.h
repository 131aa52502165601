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

  /// In the epoch begun last, or else in the first, if that is known.
  virtual std::optional<std::int64_t> steps() const = 0;
  /// The step function's variables that a step changes.
  virtual Variables changed() const = 0;

  /// Starts an epoch, whose first `skipped` steps count as done. With none skipped it resets the
  /// metrics; otherwise the caller goes on to restore what those steps `changed`.
  virtual void begin(std::int64_t epoch, std::int64_t skipped) = 0;
  /// Waits for the next batch, but not for much longer than `patience`. Throws the data's error
  /// when its turn has come.
  virtual Input await(std::chrono::milliseconds patience) = 0;
  /// Once a batch is ready, runs from 1 to `most` steps and says how many. On a GPU this only
  /// queues them.
  virtual std::int64_t run(std::int64_t most) = 0;

  /// Once a batch is ready, what `run` would run.
  virtual UpcomingStep upcoming() { return {}; }
  /// Catches up with changes to the step function and to its rows, and keeps its place in the
  /// epoch. True if the step function had changed, so that its steps are traced anew.
  virtual bool refresh() = 0;
  /// Compiles anew for the CPU, and keeps its place in the epoch.
  virtual void move_to_cpu() {}

  /// The least that any process of the run proposes. What depends on a clock or a signal, or may
  /// differ between processes in another way, goes through this before it steers the steps.
  virtual std::int64_t agreed(std::int64_t proposal) { return proposal; }
  bool anywhere(bool holds) { return agreed(holds ? 0 : 1) == 0; }

  /// The metrics of the epoch so far. Waits for the device.
  virtual Logs read() = 0;
  /// Gives up what is left of the epoch.
  virtual void abandon() noexcept {}

  /// How long the device has had nothing to do in this epoch, for want of a batch.
  virtual double seconds_starved() const { return 0; }
  /// What it has noticed since the last call.
  std::vector<Finding> take_findings();
  void note(Finding finding);

 private:
  std::vector<Finding> findings_;
};

/// Whether SUREFIT_STREAM is 1.
bool streaming_is_forced();

/// Decides how each phase's data reaches one device. Arrays go there whole, each once however many
/// phases use it. They are streamed if they do not fit, if SUREFIT_STREAM is 1, or if the step
/// function is eager.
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
