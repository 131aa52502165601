#pragma once

// The guards of one run. docs/guards.md lists them.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "surefit/finding.h"
#include "train/checks.h"
#include "train/hook.h"
#include "train/step_function.h"

namespace surefit {

struct Encoding;
class TrainingMemory;
namespace guards {
class BatchRecorder;
}

/// Validation data, as the guards get to see it.
class HeldOut {
 public:
  HeldOut() = default;
  /// If the phase is streamed, this wraps its source so as to keep a sample of the batches.
  explicit HeldOut(Phase& phase);

  const Rows& rows() const { return rows_; }  ///< None if they are streamed.
  const std::shared_ptr<guards::BatchRecorder>& recorder() const { return recorder_; }

 private:
  Rows rows_;
  std::shared_ptr<guards::BatchRecorder> recorder_;
};

/// One epoch's validation.
struct Validated {
  HeldOut data;
  double loss = 0;
};

/// What the caller of the loop, which knows the model, tells the guards and gets from them.
struct GuardContext {
  /// The name of a layer that carries its state from batch to batch, if there is one.
  std::string stateful_layer{};
  bool source_shuffles = false;  ///< Whether a source gives its batches in a random order.
  /// Called with null when training begins, and later with what the model is to remember of its
  /// data.
  std::function<void(std::shared_ptr<TrainingMemory>)> remember{};
  /// For a caller whose own hook validates. It is asked after each epoch's `on_epoch_end`.
  std::function<std::optional<Validated>()> validated_elsewhere{};
  /// If the data has one, findings name its columns and classes.
  std::shared_ptr<const Encoding> encoding{};
};

/// The checks of one training run, which are called while the device is idle. A function that
/// returns a finding has found that the run must stop, and has restored the last good weights if it
/// could.
class Guards {
 public:
  using Report = std::function<void(const Finding&)>;

  /// The step function must be `traced_once`. `report` gets each id at most once.
  Guards(const Phase& training, const Batching& batching, bool tf32, Checks checks,
         GuardContext context, Report report);
  ~Guards();
  Guards(const Guards&) = delete;
  Guards& operator=(const Guards&) = delete;

  /// Wraps the training phase, so that the guards see its streamed batches.
  Phase watched(Phase training) const;

  /// The step function has been traced anew, so its graph is judged again before the next steps.
  void step_changed();
  /// Keeps the guards from repeating a finding that the user has had already, as from a reader.
  void know(const Finding& finding);

  /// Comes before each chunk of steps, once its first batch is there. May throw a Refusal.
  void before_steps(const Progress& now, Device device);
  /// Now and then copies the variables to the host, for a rollback. Call it after `before_steps`
  /// and after verification, which holds a copy of its own.
  void keep_way_back(Device device);
  [[nodiscard]] std::optional<Finding> check_loss(const Progress& now);
  /// Comes before anything may store the weights.
  [[nodiscard]] std::optional<Finding> check_weights(const Progress& now);
  void after_validation(const Progress& now, const Validated& validated);
  void after_epoch(const Progress& now);
  void after_run();
  /// A kernel met an index out of range. Throws a Refusal if that was a label.
  void blame_labels() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// Throws a Refusal for a label in the phase's rows that is no class. The step function must be
/// `traced_once`.
void check_labels(const Phase& phase, std::int64_t batch_size);

}  // namespace surefit
