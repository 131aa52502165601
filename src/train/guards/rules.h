#pragma once

// The guards that only look: each is a function from evidence to findings.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "surefit/finding.h"
#include "train/guards/anatomy.h"
#include "train/guards/numbers.h"

namespace surefit::guards {

using Findings = std::vector<Finding>;

// The graph alone.

Findings judge_graph(const Anatomy& step);

// Samples of the data.

struct DataSample {
  std::vector<Sample> arrays;
  bool streamed = false;  ///< It is the first batches, which need not be like the rest.
};

DataSample sample_of(const Rows& rows);
Findings judge_data(const Anatomy& step, const DataSample& training);
Findings judge_split(const Anatomy& step, const DataSample& training, const DataSample& validation);
/// `place` is such as "row 7 of the labels", and `what` is "NaN" or "infinite".
Finding non_finite_input(const std::string& place, const char* what);
/// Throws a Refusal for the first label that is no class. `batch` may have undefined arrays.
void check_labels(const Anatomy& step, const Tensors& batch);

/// What a model scores that ignores its input.
struct Baseline {
  double loss;
  std::optional<double> accuracy{};
};
std::optional<Baseline> baseline_of(const Anatomy& step, const DataSample& training);

// The curves.

struct Epoch {
  std::int64_t number;  ///< From 1.
  double loss;
  std::optional<double> accuracy{};
  std::optional<double> validation_loss{};
};

Findings judge_learning(const std::vector<Epoch>& epochs, const Baseline& baseline);
Findings judge_fit(const std::vector<Epoch>& epochs);

}  // namespace surefit::guards
