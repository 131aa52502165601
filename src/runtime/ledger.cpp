#include "runtime/ledger.h"

#include <utility>

#include "runtime/timing.h"

namespace surefit {
namespace {

thread_local Ledger* innermost = nullptr;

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

Ledger::Ledger(std::int64_t start) : outer_(std::exchange(innermost, this)), since_(start) {}
Ledger::~Ledger() { innermost = outer_; }
Ledger* Ledger::current() { return innermost; }

void Ledger::turn_to(Breakdown::Part part) {
  const std::int64_t now = nanoseconds_now();
  totals.seconds[part_] += static_cast<double>(now - since_) * 1e-9;
  if (spans != nullptr && spans->size() < KernelLog::kCapacity) {
    spans->push_back({since_, now, part_});
  }
  part_ = part;
  since_ = now;
}

PartScope::PartScope(Breakdown::Part part)
    : ledger_(innermost != nullptr && yields(innermost->part(), part) ? innermost : nullptr) {
  if (ledger_ == nullptr) return;
  outer_ = ledger_->part();
  ledger_->turn_to(part);
}

PartScope::~PartScope() {
  if (ledger_ != nullptr) ledger_->turn_to(outer_);
}

}  // namespace surefit
