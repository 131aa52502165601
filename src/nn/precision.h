#pragma once

// Keras's dtype policies. A layer keeps its own as the dtype of its products.

#include <string>
#include <string_view>

#include "surefit/dtype.h"

namespace surefit {

/// Throws for a policy that layers do not have.
DType compute_dtype_of(std::string_view policy);
std::string policy_of(DType compute_dtype);

}  // namespace surefit
