#include "diagnostics/report/recorder.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <utility>

#include "diagnostics/report/earlier_records.h"
#include "diagnostics/report/page.h"
#include "io/atomic_file.h"
#include "ir/eager_scope.h"

namespace surefit {
namespace {

namespace fs = std::filesystem;

/// `values` are those of the epochs before `end`.
Series series_before(std::int64_t end, const std::vector<double>& values) {
  Series series;
  std::int64_t epoch = end - std::ssize(values);
  for (const double value : values) series[epoch++] = value;
  return series;
}

Finding unwritten(const std::string& cause) {
  return {"records-unwritten", Severity::Warning, "the run's records are not complete: " + cause,
          "training was not affected; check the folder's permissions and free space"};
}

}  // namespace

bool merge_findings(RunRecord& record, const std::vector<Finding>& findings) {
  const std::size_t before = record.findings.size();
  for (const Finding& finding : findings) {
    const auto same = [&](const Finding& other) {
      return other.id == finding.id && other.message == finding.message;
    };
    if (std::ranges::none_of(record.findings, same)) record.findings.push_back(finding);
  }
  return record.findings.size() > before;
}

std::optional<Finding> write_report(const RunRecord& record) {
  try {
    AtomicFile file(fs::path(record.folder) / "report.html");
    file.write(html::page(record));
    file.commit();
  } catch (const Error& error) {
    return unwritten(error.what());
  }
  return std::nullopt;
}

bool RunRecorder::Allowance::spend_on(const std::function<void()>& chore) {
  const double start = clock_.seconds();
  if (start < due_) return false;
  chore();
  // The lesser of two costs, since one may be a warm-up's, or include another process's turn.
  const double cost = clock_.seconds() - start;
  due_ = start + std::min(cost, std::exchange(last_cost_, cost)) / share_;
  return true;
}

RunRecorder::RunRecorder(const std::string& folder, RecordedModel model)
    : model_(std::move(model)), record_{.model = model_.name, .folder = folder} {}

History RunRecorder::train(TrainingJob job, const Placement& placement, std::vector<Hook*> hooks) {
  record_.device = to_string(placement.device);
  record_.reason = placement.reason;
  record_.epochs = job.epochs;
  if (job.resume) resume(*job.resume);
  const std::int64_t first = job.resume ? job.resume->epoch : job.initial_epoch;
  if (!job.resume && first == 0) {
    try {
      set_earlier_records_aside(record_.folder);
    } catch (const fs::filesystem_error& error) {
      problem_ = "those of an earlier run cannot be moved aside: " + error.code().message();
    }
  }
  training_.emplace(fs::path(record_.folder) / "train", first);
  validation_.emplace(fs::path(record_.folder) / "validation", first);
  if (job.checkpoint) {
    // A resumed run does not repeat the epochs before its checkpoint, so their events go first.
    job.checkpoint = [this, save = job.checkpoint](const RunState& state) {
      flush();
      save(state);
    };
  }
  hooks.push_back(this);
  const auto note = [&](const History& history) {
    if (history.device != placement.device)
      record_.reason = "moved from " + to_string(placement.device);
    record_.device = to_string(history.device);
    record_.findings = history.findings;
    record_.steps_per_epoch = history.steps_per_epoch;
  };
  record_.outcome = RunRecord::Outcome::Failed;
  try {
    History history = surefit::train(job, placement, hooks);
    note(history);
    record_.outcome =
        history.interrupted ? RunRecord::Outcome::Interrupted : RunRecord::Outcome::Finished;
    return history;
  } catch (const TrainingError& error) {
    note(error.history());
    throw;
  }
}

void RunRecorder::add_findings(const std::vector<Finding>& findings) {
  added_.insert(added_.end(), findings.begin(), findings.end());
}

void RunRecorder::resume(const RunState& state) {
  record_.resumed_after = state.epoch;
  record_.epoch_seconds = series_before(state.epoch, state.history.epoch_seconds);
  for (const auto& [name, values] : state.history.metrics) {
    record_.metrics[name] = series_before(state.epoch, values);
  }
}

void RunRecorder::on_epoch_end(const Progress& progress) {
  const std::int64_t epoch = progress.epoch;
  const std::optional<Logs> given = std::exchange(given_logs_, std::nullopt);
  const Logs& logs = given ? *given : progress.logs;
  for (const auto& [name, value] : logs) record_.metrics[name][epoch] = value;
  record_.epoch_seconds[epoch] = progress.seconds;
  record_.steps_per_epoch = std::max(record_.steps_per_epoch, progress.steps_done);
  if (!training_ || !validation_) return;

  for (const auto& [name, value] : logs) {
    if (name.starts_with("val_")) {
      validation_->add_scalar("epoch_" + name.substr(4), epoch, value);
    } else {
      training_->add_scalar("epoch_" + name, epoch, value);
    }
  }
  if (progress.steps_done > 0) {
    training_->add_scalar("epoch_us_per_step", epoch,
                          progress.seconds * 1e6 / static_cast<double>(progress.steps_done));
  }
  if (!logs.contains("learning_rate")) rates_.spend_on([&] { add_learning_rate(epoch); });
  lacks_histograms_ = epoch;
  histograms_.spend_on([&] { add_histograms(epoch); });
  // However slow one write was, a live TensorBoard is never far behind.
  constexpr double kLongEpoch = 1;
  if (!flushes_.spend_on([&] { flush(); }) && progress.seconds > kLongEpoch) flush();
}

void RunRecorder::add_learning_rate(std::int64_t epoch) {
  const double rate = model_.learning_rate();
  if (std::isnan(rate) || !training_) return;
  record_.learning_rate[epoch] = rate;
  training_->add_scalar("epoch_learning_rate", epoch, rate);
}

void RunRecorder::add_histograms(std::int64_t epoch) {
  lacks_histograms_.reset();
  if (!training_) return;
  for (const auto& [name, weight] : model_.weights()) {
    training_->add_histogram(name + "/histogram", epoch, weight.to_vector<float>());
  }
}

void RunRecorder::flush() {
  try {
    if (training_) training_->flush();
    if (validation_) validation_->flush();
  } catch (const Error& error) {
    problem_ = error.what();
    training_.reset();
    validation_.reset();
  }
}

std::optional<Finding> RunRecorder::finish() {
  const EagerScope eager;
  // Otherwise the weights are those of the middle of an epoch.
  if (lacks_histograms_ && record_.outcome == RunRecord::Outcome::Finished) {
    add_histograms(*lacks_histograms_);
  }
  flush();
  merge_findings(record_, added_);
  if (!problem_.empty()) record_.findings.push_back(unwritten(problem_));
  record_.seconds = clock_.seconds();
  if (auto problem = write_report(record_)) return problem;
  return problem_.empty() ? std::nullopt : std::optional(unwritten(problem_));
}

}  // namespace surefit
