#pragma once

#include <functional>

#include "ir/graph.h"
#include "verify/verification_run.h"

namespace surefit::verify {

/// Gives a tensor's elements on the CPU.
using ToHost = std::function<Tensor(const Tensor&)>;

/// Runs the graph as it was traced on the CPU, unfused, from the variables `before`, and throws
/// Mismatch unless it leaves them near those `after`. This sees what a check of the kernels cannot:
/// a mistake in the passes that made them. Does nothing if the step is too large.
void check_whole_step(const Graph& traced, const Tensors& arguments, const Snapshot& before,
                      const Snapshot& after, const ToHost& to_host);

}  // namespace surefit::verify
