#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "surefit/finding.h"
#include "surefit/tensor.h"

namespace surefit {

/// A confusion matrix: how often a classifier predicted each class for each true class.
struct Confusion {
  /// The most samples to predict, of data that was held out and of the training data.
  static constexpr std::int64_t kMostHeldOut = 50'000;
  static constexpr std::int64_t kMostTrained = 10'000;

  /// Counts a batch. Its scores are [..., classes], or one for each label if there are two classes.
  /// Its labels are class numbers or one-hot. Returns false, after which the counts mean nothing,
  /// if the batch is not of one class for each row of scores, or a score is NaN.
  bool add(const Tensor& labels, const Tensor& scores);
  /// Whether more batches would add little but time, as when each sample has many labels.
  bool full() const;

  std::string data{};                ///< Such as "the validation data".
  std::vector<std::string> names{};  ///< By class. Classes without one go by their numbers.
  double threshold = 0.5;            ///< A lone score above it means class 1.

  std::int64_t classes = 0;
  std::int64_t total = 0;
  /// By true class, then predicted class. Zeros are left out.
  std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> counts{};
};

/// For a report whose model or data threw while it was being predicted.
Finding no_confusion(const std::string& cause);

}  // namespace surefit
