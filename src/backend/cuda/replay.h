#pragma once

#include <memory>
#include <vector>

#include "backend/cuda/command.h"
#include "backend/cuda/gpu.h"
#include "runtime/backend.h"
#include "runtime/timing.h"

namespace surefit::cuda {

/// Runs `commands` in order. When the same addresses come again it replays them as CUDA graphs,
/// many runs to a graph, which takes the host out of the loop. `works` is what a profile sees of a
/// run.
std::unique_ptr<Executable> make_replay(Gpu& gpu, std::vector<std::unique_ptr<Command>> commands,
                                        std::vector<Work> works);

}  // namespace surefit::cuda
