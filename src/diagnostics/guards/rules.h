#pragma once

// The guards that only look: each is a function from evidence to findings.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "diagnostics/guards/graph_analysis.h"
#include "diagnostics/guards/numbers.h"
#include "diagnostics/guards/roles.h"
#include "surefit/finding.h"

namespace surefit::guards {

using Findings = std::vector<Finding>;

// The graph alone.

Findings judge_graph(const GraphAnalysis& step);

// Samples of the data.

struct DataSample {
  std::vector<Sample> arrays;
  bool streamed = false;  ///< The sample is then the first batches, which need not be typical.
};

DataSample sample_of(const Rows& rows);
Findings judge_data(const GraphAnalysis& step, const DataSample& training);
Findings judge_balance(const GraphAnalysis& step, const Roles& roles, const DataSample& training);
Findings judge_metrics(const GraphAnalysis& step, const DataSample& training);
Findings judge_label_copies(const Roles& roles, const Rows& training);
Findings judge_id_columns(const Roles& roles, const Rows& training);
/// Compares the labels of the two sets. With `only_sorted`, numeric labels count as skewed only if
/// the rows are sorted by them.
Findings judge_split(const Roles& roles, const Rows& training, const Rows& validation,
                     bool only_sorted);
/// `location` is such as "row 7 of the labels", and `what` is "NaN" or "infinite".
Finding non_finite_input(const std::string& location, const char* what);
/// Throws a Refusal for the first label that is no class. `batch` may have undefined arrays.
void check_labels(const GraphAnalysis& step, const Tensors& batch);

/// What a model scores that ignores its input.
struct Baseline {
  std::optional<double> loss{};
  bool exact = false;  ///< Whether the logged loss holds nothing that `loss` leaves out.
  std::optional<double> accuracy{};  ///< The accuracy of always naming the commonest class.
  double chance = 0;                 ///< The accuracy of naming a class at random.
  double largest_target = 0;
  std::int64_t rows = 0;
};
Baseline baseline_of(const GraphAnalysis& step, const Roles& roles, const Rows& rows);

// The curves.

struct Epoch {
  std::int64_t number;  ///< From 1.
  double loss;
  std::optional<double> accuracy{};
  std::optional<double> validation_loss{};
};

/// A run's curves so far. Its functions read the device, so the rules call them only when a curve
/// looks wrong.
struct Course {
  const std::vector<Epoch>& epochs;
  std::int64_t steps;
  const Baseline& baseline;
  std::optional<double> first_rate;
  std::function<std::optional<double>()> rate;
  std::function<double()> inflation;  ///< See Weights.
  std::function<bool()> predicts_one_thing;
};

Findings judge_learning(const Course& course);
/// Finds a model that has learnt its training rows, and was never better than guessing in
/// validation. `accuracy` measures that of the validation rows, if it can.
Findings judge_transfer(const Course& course, const Baseline& validation,
                        const std::function<std::optional<double>()>& accuracy);
Findings judge_fit(const std::vector<Epoch>& epochs);

}  // namespace surefit::guards
