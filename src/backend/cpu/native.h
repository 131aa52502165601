#pragma once

// The CPU's kernels for native operations.

#include <memory>
#include <vector>

#include "backend/cpu/routine.h"

namespace surefit::cpu {

/// The kernel from the table in native.cpp. Throws if the operation has no row there.
std::unique_ptr<Routine> make_native(const Kernel& kernel, const std::vector<Slot>& slots);

// The kernels that have a file of their own.

std::unique_ptr<Routine> make_catch_up(const Kernel& kernel, const std::vector<Slot>& slots);
std::unique_ptr<Routine> make_put_rows(const Kernel& kernel, const std::vector<Slot>& slots);
std::unique_ptr<Routine> make_recurrence(const Kernel& kernel, const std::vector<Slot>& slots);
std::unique_ptr<Routine> make_recurrence_gradient(const Kernel& kernel,
                                                  const std::vector<Slot>& slots);
std::unique_ptr<Routine> make_scatter(const Kernel& kernel, const std::vector<Slot>& slots);
std::unique_ptr<Routine> make_scatter_sum(const Kernel& kernel, const std::vector<Slot>& slots);
std::unique_ptr<Routine> make_widen_rows(const Kernel& kernel, const std::vector<Slot>& slots);

}  // namespace surefit::cpu
