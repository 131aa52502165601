#pragma once

#include <memory>
#include <vector>

#include "backend/cuda/command.h"
#include "backend/cuda/gpu.h"

namespace surefit::cuda {

using Commands = std::vector<std::unique_ptr<Command>>;

/// A stage's commands, joined into one with two branches if some can run aside. A library's GEMM
/// seldom fills its last round of multiprocessors, and the other branch takes those.
Commands in_branches(Gpu& gpu, Commands stage);

}  // namespace surefit::cuda
