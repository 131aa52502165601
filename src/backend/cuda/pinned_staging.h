#pragma once

#include <memory>

#include "backend/cuda/gpu.h"
#include "core/staging.h"

namespace surefit::cuda {

/// Pinned memory, copied on the card's copy stream.
std::unique_ptr<Staging> make_pinned_staging(Gpu& gpu);

}  // namespace surefit::cuda
