#pragma once

// What a model remembers of its training data, and the guards that hold other data against it.

#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "diagnostics/guards/row_index.h"
#include "io/input_summary.h"
#include "surefit/finding.h"
#include "train/checks.h"

namespace surefit {

/// The scale of the training inputs, and hashes of some training rows. Any thread may use it.
class TrainingMemory {
 public:
  enum class Purpose {
    Validation,
    Test,
    Evaluation,  ///< As Test, but it may be meant to score the training set itself.
    Prediction
  };

  /// For a model that was loaded from a file, which holds the scale but no rows.
  explicit TrainingMemory(std::shared_ptr<const InputSummary> inputs);
  /// What `checks` has switched off stays off for later data.
  TrainingMemory(const guards::Roles& roles, const Rows& training, Checks checks);

  /// Null if nothing is known of the inputs.
  const std::shared_ptr<const InputSummary>& inputs() const { return inputs_; }
  /// See RowIndex::set_population.
  void set_population(std::int64_t rows);

  /// Whether `judge` may yet find anything.
  bool is_curious(Purpose purpose) const;
  /// Compares new data with the training data. `given` holds the first of `total` rows, or all of
  /// them. Each id is found at most once for each purpose, so that a loop of calls warns once.
  std::vector<Finding> judge(Purpose purpose, const Rows& given, std::int64_t total,
                             const Checks& checks);

 private:
  bool wants(Purpose purpose, const char* id) const;
  std::vector<Finding> judge_scales(Purpose purpose, const Rows& given) const;

  Checks checks_;
  std::shared_ptr<const InputSummary> inputs_;
  std::vector<ArrayScale> targets_;
  mutable std::mutex mutex_;
  guards::RowIndex rows_;
  std::set<std::pair<Purpose, std::string>> found_;
};

}  // namespace surefit
