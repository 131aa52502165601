#pragma once

// How tests make a device or the compiler go wrong, to prove that verification notices. Nothing
// else sets these.

#include <functional>
#include <memory>

#include "runtime/backend.h"

namespace surefit {

struct Faults {
  /// Alters a plan's schedule, as a wrong pass would.
  std::function<void(Schedule&)> in_compiler{};
  /// Alters only what the device runs.
  std::function<void(Schedule&)> on_device{};
  /// Makes the CPU's plans go through verification, as a GPU's do.
  bool distrusts_cpu = false;
};

inline Faults& faults() {
  static Faults planted;
  return planted;
}

inline std::unique_ptr<Executable> prepare_with_faults(Backend& backend, const Schedule& schedule) {
  if (!faults().on_device) return backend.prepare(schedule);
  Schedule altered = schedule;
  faults().on_device(altered);
  return backend.prepare(altered);
}

}  // namespace surefit
