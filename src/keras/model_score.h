#pragma once

// How good a model's answers are, in the labels' own units, beside the best constant answer.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "surefit/dataset.h"
#include "surefit/model.h"

namespace surefit {

struct ClassScore {
  std::string name;
  std::int64_t samples = 0;
  double precision = 0;  ///< 0 if the class is never the answer.
  double recall = 0;
  double f1 = 0;
};

struct Score {
  /// One label, or all of them together if they are many and have no names.
  struct Label {
    std::string name;  ///< Empty for arrays and folders.
    /// For classes "accuracy" and, if they were counted one by one, "balanced_accuracy" and for two
    /// "auc". For amounts "r2", "mae" and "rmse". R² is NaN if the labels are all the same.
    Logs model;
    /// The same for always giving `constant`.
    Logs baseline;
    /// The name of the commonest class, or the mean, of the samples that were scored.
    std::string constant;
    std::vector<ClassScore> classes{};  ///< If they were counted one by one.
  };

  std::int64_t samples = 0;
  std::vector<Label> labels;
};

struct ScoreOptions {
  InferenceOptions inference{};
  /// If this is known and the classes are balanced, only the labels are read.
  std::optional<double> accuracy{};
  /// Counts the classes one by one even if they are balanced.
  bool by_class = false;
};

/// The model must be compiled, since its loss tells classes from amounts. It has no such score if
/// it gives a sequence of classes for each sample.
std::optional<Score> score_of(const Model& model, const Dataset& data, const ScoreOptions& options);

/// Whether one class is several times as common as another, so that accuracy says too little.
bool is_imbalanced(const std::vector<ClassScore>& classes);

/// With four digits or all those before the point, such as "0.9123" or "208500".
std::string amount_text(double amount);

}  // namespace surefit
