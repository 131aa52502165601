#pragma once

// Code that `fit` runs between epochs, with Keras's names, defaults and rules.

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "surefit/history.h"

namespace surefit {

class CallbackRunner;
class Model;

/// Callbacks run in their order, while the device is idle and the weights are current. Epochs
/// count from 0.
class Callback {
 public:
  virtual ~Callback() = default;

  virtual void on_train_begin() {}
  virtual void on_epoch_begin(std::int64_t /*epoch*/) {}
  /// What is added to `logs` reaches later callbacks and the History.
  virtual void on_epoch_end(std::int64_t /*epoch*/, Logs& /*logs*/) {}
  /// Not called if the run fails or is interrupted.
  virtual void on_train_end() {}

  /// Every name that `on_epoch_end` adds, so that later callbacks can be checked before training.
  virtual std::vector<std::string> added_logs() const { return {}; }
  /// What a checkpoint must keep. A resumed run gives it to `restore`, after `on_train_begin`.
  virtual NamedTensors state() const { return {}; }
  virtual void restore(const NamedTensors& /*state*/) {}

 protected:
  // These throw outside `fit`.
  Model& model() const;
  /// Makes this epoch the last.
  void stop_training() const;
  /// The names that this callback will find in the logs, sorted.
  std::vector<std::string> log_names() const;

 private:
  friend class CallbackRunner;
  CallbackRunner* runner_ = nullptr;
};

/// An entry of `FitOptions::callbacks`. It keeps a temporary alive, and only refers to a named
/// callback, which can then be asked for its results.
class CallbackRef {
 public:
  CallbackRef(Callback& named) : callback_(&named) {}  // NOLINT(*-explicit-*)
  // NOLINTBEGIN(*-explicit-*, bugprone-forwarding-*): the constraint admits only temporaries.
  template <std::derived_from<Callback> Kind>
  CallbackRef(Kind&& temporary)
      : owned_(std::make_shared<Kind>(std::forward<Kind>(temporary))), callback_(owned_.get()) {}
  // NOLINTEND(*-explicit-*, bugprone-forwarding-*)

  Callback& get() const { return *callback_; }

 private:
  std::shared_ptr<Callback> owned_;
  Callback* callback_;
};

namespace callbacks {

/// Which way a monitored value improves. Auto knows that of every loss and metric.
enum class Mode { Auto, Min, Max };

/// A callback that watches one value of the logs. A name that they will not hold is an InputError
/// before the first epoch. NaN is never an improvement.
class MonitorCallback : public Callback {
 public:
  void on_train_begin() override;
  NamedTensors state() const override;
  void restore(const NamedTensors& state) override;

  /// The best value so far.
  std::optional<double> best() const { return best_; }

 protected:
  MonitorCallback(const char* class_name, std::string monitor, Mode mode, double min_delta);

  double monitored(const Logs& logs) const;
  /// Whether `value` is better than `reference`, if there is one, by more than `min_delta`.
  bool beats(double value, std::optional<double> reference) const;
  void set_best(std::optional<double> value) { best_ = value; }

 private:
  const char* class_name_;
  std::string monitor_;
  Mode mode_;
  double min_delta_;
  bool maximizes_ = false;
  std::optional<double> best_;
};

struct EarlyStoppingOptions {
  std::string monitor = "val_loss";
  double min_delta = 0;
  std::int64_t patience = 0;  ///< Stops after this many epochs without improvement, 1 at least.
  Mode mode = Mode::Auto;
  std::optional<double> baseline{};   ///< Only an improvement that beats this restarts the count.
  bool restore_best_weights = false;  ///< When training ends, stopped early or not.
  std::int64_t start_from_epoch = 0;
};
class EarlyStopping : public MonitorCallback {
 public:
  explicit EarlyStopping(EarlyStoppingOptions options = {});

  std::int64_t best_epoch() const { return best_epoch_; }

  void on_train_begin() override;
  void on_epoch_end(std::int64_t epoch, Logs& logs) override;
  void on_train_end() override;
  NamedTensors state() const override;
  void restore(const NamedTensors& state) override;

 private:
  EarlyStoppingOptions options_;
  std::int64_t wait_ = 0;
  std::int64_t best_epoch_ = 0;
  Tensors best_weights_;
};

struct ReduceLROnPlateauOptions {
  std::string monitor = "val_loss";
  double factor = 0.1;
  std::int64_t patience = 10;
  Mode mode = Mode::Auto;
  double min_delta = 1e-4;
  std::int64_t cooldown = 0;  ///< Epochs after a reduction before the count starts again.
  double min_lr = 0;
};
/// Multiplies the learning rate by `factor` after `patience` epochs without improvement. Logs the
/// rate of each epoch as "learning_rate". The optimizer must not have a schedule.
class ReduceLROnPlateau : public MonitorCallback {
 public:
  explicit ReduceLROnPlateau(ReduceLROnPlateauOptions options = {});

  void on_train_begin() override;
  void on_epoch_end(std::int64_t epoch, Logs& logs) override;
  std::vector<std::string> added_logs() const override { return {"learning_rate"}; }
  NamedTensors state() const override;
  void restore(const NamedTensors& state) override;

 private:
  ReduceLROnPlateauOptions options_;
  std::int64_t wait_ = 0;
  std::int64_t cooling_ = 0;
};

/// Sets the rate before each epoch to `schedule(epoch, present rate)`, and logs it as
/// "learning_rate". The optimizer must not have a schedule of its own.
class LearningRateScheduler : public Callback {
 public:
  explicit LearningRateScheduler(std::function<double(std::int64_t epoch, double rate)> schedule);

  void on_train_begin() override;
  void on_epoch_begin(std::int64_t epoch) override;
  void on_epoch_end(std::int64_t epoch, Logs& logs) override;
  std::vector<std::string> added_logs() const override { return {"learning_rate"}; }

 private:
  std::function<double(std::int64_t, double)> schedule_;
};

struct ModelCheckpointOptions {
  std::string monitor = "val_loss";  ///< Matters only with `save_best_only`.
  bool save_best_only = false;
  Mode mode = Mode::Auto;
  std::optional<double> initial_value_threshold{};  ///< The best value before the first epoch.
};
/// Saves the model after each epoch. The path ends in ".keras", and may hold the epoch, from 1,
/// and logs: "best-{epoch:02d}-{val_loss:.2f}.keras". The best value carries over to a later `fit`.
class ModelCheckpoint : public MonitorCallback {
 public:
  explicit ModelCheckpoint(std::string path, const ModelCheckpointOptions& options = {});

  void on_train_begin() override;
  void on_epoch_end(std::int64_t epoch, Logs& logs) override;

 private:
  std::string path_;
  bool best_only_;
};

struct CSVLoggerOptions {
  char separator = ',';
  bool append = false;  ///< Keeps the rows of a file that has the same columns.
};
/// Writes a row for each epoch: its number, then the logs by name. A resumed run drops the rows
/// written after its checkpoint, so none appears twice.
class CSVLogger : public Callback {
 public:
  explicit CSVLogger(std::string path, const CSVLoggerOptions& options = {});

  void on_train_begin() override;
  void on_epoch_end(std::int64_t epoch, Logs& logs) override;
  NamedTensors state() const override;
  void restore(const NamedTensors& state) override;

 private:
  std::string path_;
  CSVLoggerOptions options_;
  std::vector<std::string> columns_;
  std::string header_;
  std::int64_t kept_bytes_ = 0;  ///< Whatever the file holds past these is overwritten.
};

}  // namespace callbacks
}  // namespace surefit
