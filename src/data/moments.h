#pragma once

#include <algorithm>
#include <cmath>

#include "io/encoding.h"

namespace surefit {

/// The mean and deviation of a column. Sums are taken about the first value, so that a large mean
/// does not cancel the variance.
class Moments {
 public:
  /// Passes over NaN and infinities.
  void add(double value) {
    if (!std::isfinite(value)) return;
    if (count_++ == 0) origin_ = value;
    sum_ += value - origin_;
    squares_ += (value - origin_) * (value - origin_);
  }
  bool empty() const { return count_ == 0; }

  /// Sets the column's mean and, to standardize, its shift and scale.
  void store_in(ColumnEncoding& column, bool standardize) const {
    const double count = std::max(count_, 1.0);
    column.mean = origin_ + sum_ / count;
    if (!standardize) return;
    const double deviation = std::sqrt(std::max(0.0, (squares_ - sum_ * sum_ / count) / count));
    column.shift = column.mean;
    column.scale = deviation > 0 ? deviation : 1;
  }

 private:
  double count_ = 0;
  double origin_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

}  // namespace surefit
