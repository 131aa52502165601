#pragma once

#include <cstdint>
#include <string>

#include "surefit/variable.h"

namespace surefit {

/// A mean over many batches, kept in variables, that stays accurate however many there are.
class RunningMean {
 public:
  /// `total` is int64 for counting, which is exact, or float32, which is summed with Kahan's
  /// compensation: a plain float32 sum stops growing at 2^24 times the size of its terms.
  RunningMean(const std::string& name, DType total);

  /// Takes in `count` values whose sum is the scalar `total`.
  void add(const Tensor& total, std::int64_t count) const;
  /// float32; 0 before any value.
  Tensor result() const;
  void reset() const;

 private:
  Variable total_;
  Variable excess_;  ///< What rounding has added to a float32 total.
  Variable count_;
};

}  // namespace surefit
