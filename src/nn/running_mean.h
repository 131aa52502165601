#pragma once

#include <cstdint>
#include <string>

#include "surefit/variable.h"

namespace surefit {

/// A sum over many batches, kept in variables, that stays accurate however many there are.
class RunningSum {
 public:
  /// `dtype` is int64 for counting, which is exact, or float32, which is summed with Kahan's
  /// compensation: a plain float32 sum stops growing at 2^24 times the size of its terms.
  RunningSum(const std::string& name, DType dtype, const Shape& shape = {});

  void add(const Tensor& term) const;
  Tensor value() const { return total_; }
  void reset() const;

 private:
  Variable total_;
  Variable excess_;  ///< What rounding has added to a float32 total.
};

class RunningMean {
 public:
  /// `total` is the dtype of the RunningSum of values that have no weight.
  RunningMean(const std::string& name, DType total);

  /// Takes in `count` values whose sum is the scalar `total`.
  void add(const Tensor& total, std::int64_t count) const;
  /// Takes in a weighted sum, and the sum of its weights.
  void add_weighted(const Tensor& total, const Tensor& weight) const;
  /// float32; 0 before any value.
  Tensor result() const;
  void reset() const;

 private:
  RunningSum total_;
  RunningSum count_;
  RunningSum weighted_total_;
  RunningSum weight_;
};

/// The float32 quotient, or 0 where `b` is 0.
Tensor divide_or_zero(const Tensor& a, const Tensor& b);

}  // namespace surefit
