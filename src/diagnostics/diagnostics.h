#pragma once

#include "diagnostics/guards/guards.h"
#include "diagnostics/profile/profiler.h"
#include "train/loop.h"

namespace surefit {

/// Gives the job the instruments that every way of training has: the profiler and the guards.
void add_diagnostics(TrainingJob& job, GuardContext guarding = {}, ProfileOptions profile = {});

}  // namespace surefit
