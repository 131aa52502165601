#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "surefit/tensor.h"

namespace surefit {

/// How a model's amounts compare with the actual ones.
struct Regression {
  static constexpr std::size_t kMostPoints = 1500;
  /// More outputs than this are pooled into one comparison.
  static constexpr std::int64_t kMostOutputs = 6;

  struct Output {
    struct Point {
      float actual, predicted;
    };

    void add(Point point);
    /// The share of the actual values' variance that is explained. NaN if they are all equal.
    double r2() const;
    double mean_absolute_error() const;
    double root_mean_squared_error() const;

    std::int64_t count = 0;
    double mean = 0, squared_deviations = 0;  ///< Of the actual values.
    double absolute_errors = 0, squared_errors = 0;
    std::vector<Point> points{};  ///< An even sample.
  };

  /// Whether a loss of this name, in any of Keras's spellings, measures the error of an amount.
  static bool suits_loss(const std::string& name);

  /// Returns false, after which the rest means nothing, if the labels and the predictions differ in
  /// size, or one of them is not finite.
  bool add(const Tensor& labels, const Tensor& predictions);
  /// Whether more batches would add little but time.
  bool full() const;

  std::string data{};                ///< Such as "the validation data".
  std::vector<std::string> names{};  ///< By output. Outputs without one go by their numbers.
  std::vector<Output> outputs{};
};

}  // namespace surefit
