#pragma once

// Books every moment of the training thread to one part of a Breakdown.

#include <cstdint>
#include <vector>

#include "runtime/breakdown.h"

namespace surefit {

/// A time that the training thread spent on one part, as `nanoseconds_now`.
struct PartSpan {
  std::int64_t start;
  std::int64_t end;
  Breakdown::Part part;
};

/// This thread's phase timer while it lives. It opens on start-up.
class PhaseTimer {
 public:
  explicit PhaseTimer(std::int64_t start);
  ~PhaseTimer();
  PhaseTimer(const PhaseTimer&) = delete;
  PhaseTimer& operator=(const PhaseTimer&) = delete;

  /// Null outside a run.
  static PhaseTimer* current();

  Breakdown::Part part() const { return part_; }
  /// Books the time since the last call to the part so far.
  void turn_to(Breakdown::Part part);
  /// Up to the last turn.
  Breakdown totals{};
  /// If set, takes each turn.
  std::vector<PartSpan>* spans = nullptr;

 private:
  PhaseTimer* outer_;
  Breakdown::Part part_ = Breakdown::Startup;
  std::int64_t since_;
};

/// Books the time that it lives to `part`, if this thread has a phase timer. Validation and
/// checkpoints keep all that happens within them, callbacks all but validation, and start-up its
/// own compute.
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
