#pragma once

#include "compiler/target.h"
#include "ir/graph.h"

namespace surefit {

/// The same as `graph.type(value).size()`, without the checks that a graph's shapes have passed.
inline std::int64_t elements_of(const Graph& graph, ValueId value) {
  std::int64_t count = 1;
  for (const std::int64_t size : graph.type(value).shape) count *= size;
  return count;
}

/// Whether `node` is a view of windows that share elements, as opposed to a broadcast.
bool overlaps(const Graph& graph, const Node& node);

/// Whether `node` adds its second operand to each row of its first, which is a matmul of matrices.
bool adds_bias(const Graph& graph, const Node& node);

/// Whether all the operands of `node` are float32 that has been widened from bfloat16.
bool takes_bfloat16(const Graph& graph, const Node& node);

GemmSize gemm_size(const Graph& graph, const Node& product);
ReductionSize reduction_size(const Graph& graph, const Node& reduction);

}  // namespace surefit
