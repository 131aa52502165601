#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "diagnostics/report/run_record.h"
#include "keras/model_fit.h"
#include "surefit/dataset.h"
#include "train/loop.h"

namespace surefit {

/// While it lives, it extends the report of a `fit` on this thread: the confusion matrix uses this
/// test set, if there is one, and findings from before and after the fit can be added.
class ReportScope {
 public:
  explicit ReportScope(std::optional<Dataset> test);
  ~ReportScope();
  ReportScope(const ReportScope&) = delete;
  ReportScope& operator=(const ReportScope&) = delete;

  const std::optional<Dataset>& test() const { return test_; }
  void keep(RunRecord record) { record_ = std::move(record); }
  /// Writes the report again if the fit left one that lacks any of these. Returns what went wrong.
  std::optional<Finding> add_findings(const std::vector<Finding>& findings);
  /// The same for a failure after the fit, such as in saving or testing.
  void add_failure(const std::string& message);

 private:
  ReportScope* outer_;
  std::optional<Dataset> test_;
  std::optional<RunRecord> record_;
};

/// Calls `train`. If there is an `options.run_dir`, it leaves the run's records there however the
/// run ends.
History train_and_record(Model& model, const FitData& data, const FitOptions& options,
                         const TrainingJob& job, const Placement& placement,
                         const std::vector<Hook*>& hooks);

}  // namespace surefit
