#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/stopwatch.h"
#include "diagnostics/report/run_record.h"
#include "io/event_file.h"
#include "train/loop.h"

namespace surefit {

/// What the records need to know of a model, whether it is a C++ model or one of Keras's.
struct RecordedModel {
  std::string name;
  std::function<NamedTensors()> weights;
  std::function<double()> learning_rate;  ///< NaN if there is none.
};

/// Adds those of `findings` that the record lacks. False if there is none.
bool merge_findings(RunRecord& record, const std::vector<Finding>& findings);
/// Writes report.html in the record's folder. Returns what went wrong.
std::optional<Finding> write_report(const RunRecord& record);

/// Keeps a run's records in its folder: TensorBoard's events as it goes, and report.html at the
/// end. Records that cannot be written never stop the run; they make a finding.
class RunRecorder final : public Hook {
 public:
  RunRecorder(const std::string& folder, RecordedModel model);

  /// `surefit::train`, recorded. The findings of the result are this object's too.
  History train(TrainingJob job, const Placement& placement, std::vector<Hook*> hooks);
  /// Gives the logs of the epoch that is ending, where the loop does not know them all.
  void use_logs(Logs logs) { given_logs_ = std::move(logs); }
  /// Adds findings that the loop does not know, such as those of the data's readers.
  void add_findings(const std::vector<Finding>& findings);
  /// Writes what is left, once `record` says how the run ended. Returns what went wrong.
  std::optional<Finding> finish();

  RunRecord& record() { return record_; }

 private:
  /// Limits how often a side job runs, so that it takes at most `share` of the time.
  class Allowance {
   public:
    explicit Allowance(double share) : share_(share) {}
    bool spend_on(const std::function<void()>& chore);

   private:
    double share_;
    double due_ = 0;
    double last_cost_ = 0;
    Stopwatch clock_;
  };

  void on_epoch_end(const Progress& progress) override;
  void on_finding(const Finding& finding) override { record_.findings.push_back(finding); }
  void on_breakdown(const Breakdown& breakdown) override { record_.breakdown = breakdown; }

  void resume(const RunState& state);
  void add_learning_rate(std::int64_t epoch);
  void add_histograms(std::int64_t epoch);
  void flush();

  RecordedModel model_;
  RunRecord record_;
  Stopwatch clock_;
  std::optional<EventFile> training_;  ///< Both are empty before `train` and after a failed write.
  std::optional<EventFile> validation_;
  std::optional<Logs> given_logs_;
  Allowance rates_{0.002};
  Allowance histograms_{0.002};
  Allowance flushes_{0.001};
  std::optional<std::int64_t> lacks_histograms_;  ///< The last epoch, if it has none.
  std::vector<Finding> added_;
  std::string problem_;
};

}  // namespace surefit
