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

/// The number of steps to run before the next report, given how long the last `steps` took.
/// Powers of two keep the number of distinct GPU graphs small.
std::int64_t next_chunk(std::int64_t steps, double seconds) {
  constexpr double kTargetSeconds = 0.125;
  constexpr double kMaxGrowth = 16;
  const double wanted = static_cast<double>(steps) * std::min(kTargetSeconds / seconds, kMaxGrowth);
  return static_cast<std::int64_t>(
      std::bit_floor(static_cast<std::uint64_t>(std::max(wanted, 1.0))));
}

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
      : observers_(observers), live_(std::ranges::any_of(observers, &Observer::wants_progress)) {
    history_.device = placement.device;
    for (const Finding& finding : placement.findings) report(finding);

    const CompileOptions options{.device = placement.device, .tf32 = job.tf32};
    Residence resident(placement.device);
    training_ = std::make_unique<Sweep>(job.training.task, resident(job.training.rows),
                                        job.batch_size, job.shuffle_seed, options);
    if (job.validation) {
      validation_ = std::make_unique<Sweep>(job.validation->task, resident(job.validation->rows),
                                            job.batch_size, std::nullopt, options);
    }
    progress_.epochs = job.epochs;
    progress_.steps = history_.steps_per_epoch = training_->steps();
  }

  History finish() && {
    for (; progress_.epoch < progress_.epochs; ++progress_.epoch) {
      train_epoch();
      if (validation_) validate();
      for (const auto& [name, value] : progress_.logs) history_.metrics[name].push_back(value);
      history_.epoch_seconds.push_back(progress_.seconds);
      for (Observer* observer : observers_) observer->on_epoch_end(progress_);
    }
    return std::move(history_);
  }

 private:
  void train_epoch() {
    const Clock::time_point start = Clock::now();
    training_->begin();
    for (std::int64_t left = progress_.steps; left > 0;) {
      const Clock::time_point chunk_start = Clock::now();
      const std::int64_t count = live_ ? std::min(chunk_, left) : left;
      training_->run(count);
      left -= count;
      progress_.logs = training_->read();
      progress_.steps_done = training_->steps_done();
      progress_.seconds = seconds_since(start);
      if (const auto loss = bad_loss(progress_.logs)) stop_for(*loss);

      // An epoch's short remainder says little about the pace.
      if (count == chunk_) chunk_ = next_chunk(count, seconds_since(chunk_start));
      if (left == 0) break;
      for (Observer* observer : observers_) observer->on_progress(progress_);
    }
  }

  void validate() {
    validation_->begin();
    validation_->run(validation_->steps());
    const Logs logs = validation_->read();
    for (const auto& [name, value] : logs) progress_.logs["val_" + name] = value;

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

  std::vector<Observer*> observers_;
  bool live_;
  std::unique_ptr<Sweep> training_;
  std::unique_ptr<Sweep> validation_;
  std::int64_t chunk_ = 1;
  bool warned_of_validation_ = false;
  Progress progress_;
  History history_;
};

}  // namespace

History train(const TrainingJob& job, const Placement& placement,
              const std::vector<Observer*>& observers) {
  if (job.epochs < 0) fail("epochs cannot be negative, got {}", job.epochs);
  check_batch_size(job.batch_size);
  const EagerScope eager;
  return Run(job, placement, observers).finish();
}

}  // namespace surefit
