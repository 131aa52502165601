#pragma once

#include "backend/cuda/codegen/generate.h"
#include "compiler/schedule/schedule.h"

namespace surefit::cuda {

/// Throws DeviceError if `schedule` multiplies bfloat16 matrices, and the card has no units for it.
void require_precision(const Schedule& schedule, const CudaTarget& target);

}  // namespace surefit::cuda
