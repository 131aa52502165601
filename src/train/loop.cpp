#include "train/loop.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <map>
#include <memory>
#include <utility>

#include "core/errors.h"
#include "core/tensor_impl.h"
#include "ops/eager_scope.h"
#include "train/sweep.h"

namespace surefit {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Puts arrays on a device, each once however many phases use it.
class Residence {
 public:
  explicit Residence(Device device) : device_(device) {}

  Rows operator()(Rows rows) {
    for (Tensor& array : rows.arrays) {
      Tensor& resident = copies_[&TensorImpl::of(array)];
      if (!resident.defined()) resident = transfer(array, device_);
      array = resident;
    }
    return rows;
  }

 private:
  Device device_;
  std::map<const TensorImpl*, Tensor> copies_;
};

/// Cuts a sweep into runs of about a tenth of a second, between which the host can act.
class Pacer {
 public:
  explicit Pacer(bool cuts) : cuts_(cuts) {}

  /// Runs some of the steps that are left, and reads the metrics.
  Logs advance(Sweep& sweep) {
    const Clock::time_point start = Clock::now();
    const std::int64_t left = sweep.steps() - sweep.steps_done();
    const std::int64_t count = cuts_ ? std::min(chunk_, left) : left;
    sweep.run(count);
    Logs logs = sweep.read();
    // An epoch's short remainder says little about the pace.
    if (count == chunk_) adapt(seconds_since(start));
    return logs;
  }

 private:
  /// Powers of two keep the number of distinct GPU graphs small.
  void adapt(double seconds) {
    constexpr double kTargetSeconds = 0.125;
    constexpr double kMaxGrowth = 16;
    const double wanted =
        static_cast<double>(chunk_) * std::min(kTargetSeconds / seconds, kMaxGrowth);
    chunk_ = static_cast<std::int64_t>(
        std::bit_floor(static_cast<std::uint64_t>(std::max(wanted, 1.0))));
  }

  bool cuts_;
  std::int64_t chunk_ = 1;
};

/// The loss, if there is one and it is not finite.
std::optional<double> bad_loss(const Logs& logs) {
  const auto loss = logs.find("loss");
  if (loss == logs.end() || std::isfinite(loss->second)) return std::nullopt;
  return loss->second;
}

const char* name_of_non_finite(double value) { return std::isnan(value) ? "NaN" : "infinite"; }

class Run {
 public:
  Run(const TrainingJob& job, const Placement& placement, const std::vector<Observer*>& observers)
      : job_(job),
        observers_(observers),
        shuffle_seed_(job.resume ? job.resume->shuffle_seed : job.shuffle_seed),
        training_pace_(job.checkpoint || job.interrupt != nullptr ||
                       std::ranges::any_of(observers, &Observer::wants_progress)),
        validation_pace_(job.interrupt != nullptr) {
    history_.device = placement.device;
    for (const Finding& finding : placement.findings) report(finding);
    for (Observer* observer : observers_) observer->on_train_begin();

    const CompileOptions options{.device = placement.device, .tf32 = job.tf32};
    Residence resident(placement.device);
    training_ = std::make_unique<Sweep>(job.training.task, resident(job.training.rows),
                                        job.batch_size, shuffle_seed_, options);
    if (job.validation) {
      validation_ = std::make_unique<Sweep>(job.validation->task, resident(job.validation->rows),
                                            job.batch_size, std::nullopt, options);
    }
    progress_.epoch = job.resume ? job.resume->epoch : job.initial_epoch;
    progress_.epochs = job.epochs;
    progress_.steps = history_.steps_per_epoch = training_->steps();
    training_->skip_epochs(progress_.epoch);
    if (job.checkpoint || job.resume) {
      variables_.emplace(training_->changed(),
                         job.stored_elsewhere ? job.stored_elsewhere() : Variables());
    }
  }

  History finish() && {
    if (job_.resume) {
      restore(*job_.resume);
    } else {
      checkpoint();
    }
    while (!stopped_ && progress_.epoch < progress_.epochs) {
      if (!train_epoch() || !validate()) {
        history_.interrupted = true;
        return std::move(history_);
      }
      end_epoch();
    }
    for (Observer* observer : observers_) observer->on_train_end();
    return std::move(history_);
  }

 private:
  bool interrupted() const { return job_.interrupt != nullptr && job_.interrupt->load(); }

  /// False if it was interrupted. Like `validate`, it has then left a checkpoint.
  bool train_epoch() {
    const bool fresh = progress_.steps_done == 0;
    if (fresh) {
      if (interrupted()) {
        if (unsaved_) checkpoint();
        return false;
      }
      for (Observer* observer : observers_) observer->on_epoch_begin(progress_.epoch);
    }
    Clock::time_point start = Clock::now();
    if (fresh) training_->begin();
    while (true) {
      progress_.logs = training_pace_.advance(*training_);
      progress_.steps_done = training_->steps_done();
      progress_.seconds += seconds_since(start);
      if (const auto loss = bad_loss(progress_.logs)) stop_for(*loss);
      if (progress_.steps_done == progress_.steps) return true;

      for (Observer* observer : observers_) observer->on_progress(progress_);
      const bool leaving = interrupted();
      if (leaving || seconds_since(last_checkpoint_) >= job_.checkpoint_seconds) checkpoint();
      if (leaving) return false;
      start = Clock::now();
    }
  }

  bool validate() {
    if (!validation_) return true;
    // Validation overwrites the running metrics, so a resumed run starts from before it.
    std::optional<RunState> before;
    if (job_.checkpoint && job_.interrupt != nullptr) before = state();
    validation_->begin();
    Logs logs = validation_pace_.advance(*validation_);
    while (validation_->steps_done() < validation_->steps()) {
      if (interrupted()) {
        if (before) job_.checkpoint(*before);
        return false;
      }
      logs = validation_pace_.advance(*validation_);
    }
    for (const auto& [name, value] : logs) progress_.logs["val_" + name] = value;
    check_validation_loss(logs);
    return true;
  }

  void end_epoch() {
    for (Observer* observer : observers_) observer->review_epoch(progress_.epoch, progress_.logs);
    for (const auto& [name, value] : progress_.logs) history_.metrics[name].push_back(value);
    history_.epoch_seconds.push_back(progress_.seconds);
    for (Observer* observer : observers_) observer->on_epoch_end(progress_);
    stopped_ = std::ranges::any_of(observers_, &Observer::wants_stop);
    ++progress_.epoch;
    progress_.steps_done = 0;
    progress_.seconds = 0;

    // An epoch may take less time than a checkpoint, which waits for the disk.
    constexpr double kMaxShare = 0.05;
    const double pause = std::min(checkpoint_cost_ / kMaxShare, job_.checkpoint_seconds);
    unsaved_ = true;
    if (stopped_ || progress_.epoch >= progress_.epochs ||
        seconds_since(last_checkpoint_) >= pause) {
      checkpoint();
    }
  }

  void checkpoint() {
    const Clock::time_point start = Clock::now();
    if (job_.checkpoint) job_.checkpoint(state());
    unsaved_ = false;
    checkpoint_cost_ = seconds_since(start);
    last_checkpoint_ = Clock::now();
  }

  RunState state() const {
    RunState now{.epoch = progress_.epoch,
                 .step = progress_.steps_done,
                 .seconds = progress_.seconds,
                 .stopped = stopped_,
                 .shuffle_seed = shuffle_seed_,
                 .history = history_};
    if (variables_) add_under(now.tensors, "step/", variables_->read());
    for (const Observer* observer : observers_)
      add_under(now.tensors, "observer/", observer->state());
    return now;
  }

  void restore(const RunState& saved) {
    if (saved.epoch < 0 || saved.step < 0 || saved.step > progress_.steps) {
      fail(
          "cannot resume at step {} of epoch {}: an epoch has {} steps; use the data and the "
          "batch size that the run began with",
          saved.step, saved.epoch + 1, progress_.steps);
    }
    if (saved.step > 0) {
      training_->begin();
      training_->skip_steps(saved.step);
    }
    if (variables_) variables_->write(take_under(saved.tensors, "step/"));
    const NamedTensors kept = take_under(saved.tensors, "observer/");
    for (Observer* observer : observers_) observer->restore(kept);
    progress_.steps_done = saved.step;
    progress_.seconds = saved.seconds;
    stopped_ = saved.stopped;
    history_.metrics = saved.history.metrics;
    history_.epoch_seconds = saved.history.epoch_seconds;
  }

  void check_validation_loss(const Logs& logs) {
    const std::optional<double> loss = bad_loss(logs);
    if (!loss || std::exchange(warned_of_validation_, true)) return;
    report({.id = "non-finite",
            .severity = Severity::Warning,
            .message = fmt::format("the validation loss is {} in epoch {}, but the training loss "
                                   "is finite",
                                   name_of_non_finite(*loss), progress_.epoch + 1),
            .fix = "check the validation rows for NaN and infinity; if they have none, lower the "
                   "learning rate"});
  }

  void report(const Finding& finding) {
    history_.findings.push_back(finding);
    for (Observer* observer : observers_) observer->on_finding(finding);
  }

  [[noreturn]] void stop_for(double loss) {
    const Finding finding{
        .id = "non-finite",
        .severity = Severity::Error,
        .message = fmt::format("the loss became {} in epoch {}, so training was stopped",
                               name_of_non_finite(loss), progress_.epoch + 1),
        .fix =
            "lower the learning rate, scale the inputs, and check the data for NaN and infinity"};
    history_.findings.push_back(finding);
    throw TrainingError(fmt::format("{}; {}", finding.message, finding.fix), std::move(history_));
  }

  const TrainingJob& job_;
  std::vector<Observer*> observers_;
  std::optional<std::uint64_t> shuffle_seed_;
  Pacer training_pace_;
  Pacer validation_pace_;
  std::unique_ptr<Sweep> training_;
  std::unique_ptr<Sweep> validation_;
  std::optional<NamedVariables> variables_;
  Clock::time_point last_checkpoint_ = Clock::now();
  double checkpoint_cost_ = 0;  ///< The seconds that the last one took.
  bool unsaved_ = false;        ///< Whether an epoch has ended since.
  bool stopped_ = false;
  bool warned_of_validation_ = false;
  Progress progress_;
  History history_;
};

}  // namespace

History train(const TrainingJob& job, const Placement& placement,
              const std::vector<Observer*>& observers) {
  if (job.epochs < 0) fail("epochs cannot be negative, got {}", job.epochs);
  if (job.initial_epoch < 0) fail("initial_epoch cannot be negative, got {}", job.initial_epoch);
  if (!(job.checkpoint_seconds >= 0)) {
    fail("checkpoint_seconds cannot be negative, got {}", job.checkpoint_seconds);
  }
  check_batch_size(job.batch_size);
  const EagerScope eager;
  return Run(job, placement, observers).finish();
}

}  // namespace surefit
