#pragma once

#include <cstdint>

#include "ir/op_def.h"
#include "surefit/tensor.h"

namespace surefit {

/// The gradient of a gather. It sums updates [outer, count, inner], at int32 indices
/// [1 or outer, count], into a table of zeros [outer, size, inner], which its ShapeAttrs hold.
extern const OpDef kScatterSum;

/// Integer `indices` as int32. One outside [0, limit) becomes 0 and fails the run, as in `gather`.
Tensor checked_index(const Tensor& indices, std::int64_t limit);

/// `gather` for int32 indices that are known to be in [0, size).
Tensor gather_unchecked(const Tensor& x, const Tensor& indices, int axis = 0);

/// `x` with `part` in its position from `start` on along `axis`. `part` is like `x` but for its
/// size there, and the scalar int32 `start` is known to keep it inside. A compiled function does
/// not copy `x` if nothing needs its old elements.
Tensor update_slice(const Tensor& x, const Tensor& start, const Tensor& part, int axis);

/// Throws the error for an index that a kernel found out of range.
[[noreturn]] void fail_index_check();

}  // namespace surefit
