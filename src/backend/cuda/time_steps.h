#pragma once

#include <memory>

#include "backend/cuda/blas.h"
#include "backend/cuda/modules.h"

namespace surefit::cuda {

/// A wide recurrent layer or its gradient: for each time step, a GEMM and then `cell`. Without
/// `blas`, the cell does the GEMM too.
std::unique_ptr<Command> make_time_steps(const Kernel& kernel, std::unique_ptr<KernelLaunch> cell,
                                         const Blas* blas, bool tf32);

}  // namespace surefit::cuda
