#pragma once

#include "runtime/gpu_platform.h"

namespace surefit::cuda {

/// NVIDIA's GPUs. It is the only entry to this folder that the rest of Surefit uses.
const GpuPlatform& platform();

}  // namespace surefit::cuda
