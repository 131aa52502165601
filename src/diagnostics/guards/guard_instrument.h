#pragma once

#include <memory>

#include "diagnostics/guards/guards.h"
#include "train/instrument.h"

namespace surefit {

/// The instrument that passes the events of the training loop to the `Guards`.
std::unique_ptr<Instrument> make_guard_instrument(const TrainingJob& job, GuardContext context);

}  // namespace surefit
