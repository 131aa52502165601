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

  /// After a wait for a batch that did not come, at `now` seconds on any clock.
  std::optional<Finding> missed(double now, std::int64_t steps);
  /// After any other wait.
  std::optional<Finding> served(const Breakdown& so_far);

 private:
  bool judges_share_;
  double patience_;  ///< It doubles with each finding.
  std::optional<double> late_since_;
  /// At the first step. The wait before it may have filled a shuffle buffer, which happens once.
  std::optional<Breakdown> first_;
};

}  // namespace surefit
