#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "diagnostics/report/run_record.h"
#include "keras/model_fit.h"
#include "surefit/dataset.h"
#include "train/loop.h"

namespace surefit {

/// While it lives, the report of a `fit` on this thread classifies this test set, if there is one,
/// and can be given findings from before and after that fit.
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

/// `train`, which leaves its records in `options.run_dir` however it ends, if there is one.
History train_and_record(Model& model, const FitData& data, const FitOptions& options,
                         const TrainingJob& job, const Placement& placement,
                         const std::vector<Hook*>& hooks);

}  // namespace surefit
