#pragma once

#include <optional>

#include "compiler/kernel.h"

namespace surefit::cpu {

/// The same element-wise loop with several rows joined into each, if its own are shorter than a
/// vector, as an image's three channels are, and its loads and stores stay as orderly.
std::optional<Kernel> with_longer_rows(const Kernel& kernel);

}  // namespace surefit::cpu
