#pragma once

#include "backend/cuda/codegen/generate.h"
#include "backend/cuda/codegen/source.h"

namespace surefit::cuda {

// Each adds one kernel to a launch.

void write_map(Source& source, const Kernel& kernel);
void write_reduction(Source& source, const Kernel& kernel, const Card& card);
void write_product(Source& source, const Kernel& kernel, const Card& card, bool tf32);
void write_native(Source& source, const Kernel& kernel, const Card& card);
void write_recurrence(Source& source, const Kernel& kernel, const Card& card);

bool is_recurrence(const Kernel& kernel);
/// Whether it is a recurrent layer too wide for the chip, whose generated kernel is one time step.
bool runs_step_by_step(const Kernel& kernel);

}  // namespace surefit::cuda
