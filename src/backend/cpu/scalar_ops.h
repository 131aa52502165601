#pragma once

#include "backend/cpu/vector_ops.h"

namespace surefit::cpu {

// Plain loops for what has no vector form: 64-bit types, division with remainder, and rare
// functions.

MapFunction scalar_map_function(ScalarOp op, DType from, DType to);
ReduceFunction scalar_reduce_function(ScalarOp op, DType dtype, bool across);

}  // namespace surefit::cpu
