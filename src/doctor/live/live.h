#pragma once

#include "doctor/snapshot.h"

// Tests that compute. Each runs in a child process, so a crash or a hang becomes a result. Call
// them from a process that has not opened a GPU itself.
namespace surefit::doctor {

/// Adds to `snapshot.live` a result for each GPU that CUDA sees: Surefit's own kernels against the
/// CPU, and the card's speed. The time limit is for each card.
void add_live_tests(Snapshot& snapshot, double time_limit_s = 60);

/// Adds a result for each device of each framework in `snapshot.packages`, run by the snapshot's
/// Python. This imports the frameworks.
void add_framework_tests(Snapshot& snapshot, double time_limit_s = 120);

}  // namespace surefit::doctor
