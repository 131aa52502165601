#include "runtime/phase_timer.h"

#include <utility>

#include "runtime/timing.h"

namespace surefit {
namespace {

thread_local PhaseTimer* innermost = nullptr;

bool yields(Breakdown::Part outer, Breakdown::Part inner) {
  switch (outer) {
    case Breakdown::Validation:
    case Breakdown::Checkpoints: return false;
    case Breakdown::Callbacks: return inner == Breakdown::Validation;  // Keras validates from one.
    case Breakdown::Startup: return inner != Breakdown::Compute;
    default: return inner != outer;
  }
}

}  // namespace

PhaseTimer::PhaseTimer(std::int64_t start)
    : outer_(std::exchange(innermost, this)), since_(start) {}
PhaseTimer::~PhaseTimer() { innermost = outer_; }
PhaseTimer* PhaseTimer::current() { return innermost; }

void PhaseTimer::turn_to(Breakdown::Part part) {
  const std::int64_t now = nanoseconds_now();
  totals.seconds[part_] += static_cast<double>(now - since_) * 1e-9;
  if (spans != nullptr && spans->size() < KernelLog::kCapacity) {
    spans->push_back({since_, now, part_});
  }
  part_ = part;
  since_ = now;
}

PartScope::PartScope(Breakdown::Part part)
    : timer_(innermost != nullptr && yields(innermost->part(), part) ? innermost : nullptr) {
  if (timer_ == nullptr) return;
  outer_ = timer_->part();
  timer_->turn_to(part);
}

PartScope::~PartScope() {
  if (timer_ != nullptr) timer_->turn_to(outer_);
}

}  // namespace surefit
