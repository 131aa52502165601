#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "diagnostics/report/run_record.h"
#include "keras/model_fit.h"
#include "surefit/dataset.h"
#include "train/loop.h"

namespace surefit {

/// While it lives, it extends the report of a `fit` on this thread: its predictions are of this
/// test set, if there is one, and what is known before and after the fit can be added.
class ReportScope {
 public:
  explicit ReportScope(std::optional<Dataset> test);
  ~ReportScope();
  ReportScope(const ReportScope&) = delete;
  ReportScope& operator=(const ReportScope&) = delete;

  const std::optional<Dataset>& test() const { return test_; }
  /// Before the fit. It replaces a row with the same label.
  void add_setting(std::string label, std::string value);
  const auto& settings() const { return settings_; }
  void keep(RunRecord record) { record_ = std::move(record); }
  /// The next `add_findings` writes these scores of a set, such as "test".
  void add_scores(const std::string& set, const Logs& scores, const Logs& baseline);
  /// Writes the report again if the fit left one that lacks any of these. Returns what went wrong.
  std::optional<Finding> add_findings(const std::vector<Finding>& findings);
  /// The same for a failure after the fit, such as in saving or testing.
  void add_failure(const std::string& message);

 private:
  ReportScope* outer_;
  std::optional<Dataset> test_;
  std::vector<std::pair<std::string, std::string>> settings_;
  std::optional<RunRecord> record_;
  bool is_outdated_ = false;
};

/// Calls `train`. If there is an `options.run_dir`, it leaves the run's records there however the
/// run ends.
History train_and_record(Model& model, const FitData& data, const FitOptions& options,
                         const TrainingJob& job, const Placement& placement,
                         const std::vector<Hook*>& hooks);

}  // namespace surefit
