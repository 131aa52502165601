#pragma once

#include "backend/cuda/codegen/generate.h"

namespace surefit::cuda {

/// The launch of a user's operation: its source in a kernel, or else a call of its own function.
/// Throws DeviceError if it has neither.
Launch custom_launch(const Kernel& kernel, const std::vector<Slot>& slots);

}  // namespace surefit::cuda
