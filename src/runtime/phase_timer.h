#pragma once

// Assigns every moment of the training thread to one part of a Breakdown.

#include <cstdint>
#include <vector>

#include "runtime/breakdown.h"

namespace surefit {

/// An interval that the training thread spent on one part. The times are from `nanoseconds_now`.
struct PartSpan {
  std::int64_t start;
  std::int64_t end;
  Breakdown::Part part;
};

/// Times the parts of a run, and is this thread's current timer while it lives. The first part is
/// start-up.
class PhaseTimer {
 public:
  explicit PhaseTimer(std::int64_t start);
  ~PhaseTimer();
  PhaseTimer(const PhaseTimer&) = delete;
  PhaseTimer& operator=(const PhaseTimer&) = delete;

  /// Null outside a run.
  static PhaseTimer* current();

  Breakdown::Part part() const { return part_; }
  /// Adds the time since the last call to the present part, and switches to `part`.
  void turn_to(Breakdown::Part part);
  /// The totals up to the last `turn_to`.
  Breakdown totals{};
  /// If this is set, each `turn_to` appends the interval that it ends.
  std::vector<PartSpan>* spans = nullptr;

 private:
  PhaseTimer* outer_;
  Breakdown::Part part_ = Breakdown::Startup;
  std::int64_t since_;
};

/// Counts its lifetime as `part`, if this thread has a timer. An enclosing scope can take priority:
/// all that happens within validation or a checkpoint counts as that, all within a callback except
/// validation counts as callbacks, and compute within start-up counts as start-up.
class PartScope {
 public:
  explicit PartScope(Breakdown::Part part);
  ~PartScope();
  PartScope(const PartScope&) = delete;
  PartScope& operator=(const PartScope&) = delete;

 private:
  PhaseTimer* timer_;
  Breakdown::Part outer_ = Breakdown::Host;
};

}  // namespace surefit
