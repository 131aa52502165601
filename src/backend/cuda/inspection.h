#pragma once

// What can be learnt of a card without making a context on it.

#include "backend/cuda/codegen/generate.h"
#include "backend/cuda/compiler.h"
#include "backend/cuda/toolkit.h"
#include "runtime/gpu_platform.h"
#include "surefit/device.h"

namespace surefit::cuda {

struct Inspection {
  CudaTarget target;
  Toolkit toolkit;
  DeviceInfo info;
  GpuSpeed speed;
};

/// Throws DeviceError unless kernels can be compiled for the card. With SUREFIT_CUDA_ARCH, the card
/// is treated in every way as one of that older architecture.
Inspection inspect(int index);

/// Opens it on first use, and throws as its constructor does.
const Compiler& compiler_for(const Toolkit& toolkit);

}  // namespace surefit::cuda
