#pragma once

#include <memory>

#include "runtime/backend.h"

namespace surefit {

/// Prepares a schedule, which may have regions. The host steers those: it has the device run each
/// straight part, and waits for it only to read a branch's index or a loop's condition.
std::unique_ptr<Executable> prepare_schedule(Device device, const Schedule& schedule);

}  // namespace surefit
