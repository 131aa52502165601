#pragma once

#include "backend/cpu/vector_ops.h"

namespace surefit::cpu {

// Plain loops for what has no vector form: int64, division with remainder, and rare functions.

MapFunction scalar_map_function(ScalarOp op, DType from, DType to);
ReduceFunction int64_reduce_function(ScalarOp op, bool across);

}  // namespace surefit::cpu
