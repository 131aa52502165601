#pragma once

#include <memory>
#include <vector>

#include "backend/cpu/routine.h"

namespace surefit::cpu {

/// Each task takes one piece through all the `kernels` of a chain. A local buffer holds only that
/// piece, in memory of the thread's own. See compiler/schedule/chain_samples.h.
std::unique_ptr<Routine> make_chain(const std::vector<const Kernel*>& kernels,
                                    const std::vector<Slot>& slots);

}  // namespace surefit::cpu
