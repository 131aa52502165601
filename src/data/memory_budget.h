#pragma once

#include <cstdint>

#include "core/os/memory.h"

namespace surefit {

/// The bytes that decoded samples may take: SUREFIT_DATA_MIB, or else half of the memory that is
/// available, on the machine and under the process's cgroup.
std::uint64_t memory_budget();

}  // namespace surefit
