#pragma once

#include <memory>
#include <vector>

#include "backend/cuda/command.h"
#include "backend/cuda/gpu.h"

namespace surefit::cuda {

using Commands = std::vector<std::unique_ptr<Command>>;

/// A wave's commands, joined into one with two branches if some can run aside. A library's product
/// seldom fills its last round of multiprocessors, and the other branch takes those.
Commands in_branches(Gpu& gpu, Commands wave);

}  // namespace surefit::cuda
