#pragma once

#include "ir/subgraph.h"

namespace surefit {

/// Invokes a while loop. Where its body joins updated slices into a carry, the loop carries those
/// slices instead, so that they are updated in place.
Tensors loop_with_split_carries(LoopAttrs loop, const Tensors& inputs);

}  // namespace surefit
