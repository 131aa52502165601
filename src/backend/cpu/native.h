#pragma once

// The CPU's kernels for native operations.

#include <memory>
#include <vector>

#include "backend/cpu/routine.h"
#include "compiler/schedule/chain_samples.h"

namespace surefit::cpu {

/// The kernel from the table in native.cpp. Throws if the operation has no row there.
std::unique_ptr<Routine> make_native(const Kernel& kernel, const std::vector<Slot>& slots);

/// One that cannot be in a chain has a single atom.
ChainFit fit_of_native(const Kernel& kernel);

// The kernels that have a file of their own.

std::unique_ptr<Routine> make_catch_up(const Kernel& kernel, const std::vector<Slot>& slots);
std::unique_ptr<Routine> make_depthwise(const Kernel& kernel, const std::vector<Slot>& slots);
std::unique_ptr<Routine> make_put_rows(const Kernel& kernel, const std::vector<Slot>& slots);
std::unique_ptr<Routine> make_recurrence(const Kernel& kernel, const std::vector<Slot>& slots);
std::unique_ptr<Routine> make_recurrence_gradient(const Kernel& kernel,
                                                  const std::vector<Slot>& slots);
std::unique_ptr<Routine> make_scatter(const Kernel& kernel, const std::vector<Slot>& slots);
std::unique_ptr<Routine> make_scatter_sum(const Kernel& kernel, const std::vector<Slot>& slots);
std::unique_ptr<Routine> make_widen_rows(const Kernel& kernel, const std::vector<Slot>& slots);
std::unique_ptr<Routine> make_winograd(const Kernel& kernel, const std::vector<Slot>& slots);

ChainFit fit_of_depthwise(const Kernel& kernel);
ChainFit fit_of_winograd(const Kernel& kernel);

}  // namespace surefit::cpu
