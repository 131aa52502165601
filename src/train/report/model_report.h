#pragma once

#include <optional>
#include <vector>

#include "surefit/dataset.h"
#include "train/loop.h"
#include "train/model_fit.h"

namespace surefit {

/// While it lives, the report of a `fit` on this thread classifies this test set, if there is one.
class ReportedTestSet {
 public:
  explicit ReportedTestSet(const std::optional<Dataset>& data);
  ~ReportedTestSet();
  ReportedTestSet(const ReportedTestSet&) = delete;
  ReportedTestSet& operator=(const ReportedTestSet&) = delete;

 private:
  const Dataset* outer_;
};

/// `train`, which leaves its records in `options.run_dir` however it ends, if there is one.
History train_and_record(Model& model, const Objectives& objectives, const FitData& data,
                         const FitOptions& options, const TrainingJob& job,
                         const Placement& placement, const std::vector<Observer*>& observers);

}  // namespace surefit
