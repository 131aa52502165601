#pragma once

#include <cstdint>
#include <optional>

#include "runtime/breakdown.h"
#include "surefit/finding.h"
#include "train/checks.h"

namespace surefit {

/// Finds `input-bound` and `input-stalled`.
class InputWatch {
 public:
  /// Throws InputError unless SUREFIT_STALL_SECONDS is unset or a positive number.
  explicit InputWatch(const Checks& checks);

  /// Call it after a wait in which no batch came. `now` is in seconds, on any clock.
  std::optional<Finding> missed(double now, std::int64_t steps);
  /// Call it after any other wait.
  std::optional<Finding> served(const Breakdown& so_far);

 private:
  bool judges_share_;
  double patience_;  ///< It doubles with each finding.
  std::optional<double> late_since_;
  /// The totals at the first step. The wait before that step is left out, because it may have
  /// filled a shuffle buffer, which happens only once.
  std::optional<Breakdown> first_;
};

}  // namespace surefit
