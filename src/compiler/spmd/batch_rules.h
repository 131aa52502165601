#pragma once

// How each operation works on one device's rows of a batch.

#include <optional>
#include <utility>
#include <vector>

#include "ir/graph.h"

namespace surefit {

/// Where the batch lies in a tensor: `axis` is a flattened [outer, rows, inner], for some size
/// `outer`.
struct BatchAxis {
  int axis = 0;
  std::int64_t inner = 1;

  bool operator<(const BatchAxis& other) const {
    return std::pair(axis, inner) < std::pair(other.axis, other.inner);
  }
};

/// The rows of the whole batch, and this device's.
struct BatchRows {
  std::int64_t all = 0;
  std::int64_t first = 0;
  std::int64_t own = 0;

  Shape part_of(Shape whole, BatchAxis where) const {
    whole[where.axis] = whole[where.axis] / all * own;
    return whole;
  }
};

/// A node, as one device computes it.
struct SplitNode {
  /// Where each operand is split. Empty for those that are used whole.
  std::vector<std::optional<BatchAxis>> inputs;
  /// Where every output is split. Empty if the node sums over the batch: the devices' outputs are
  /// then to be combined by `combine`.
  std::optional<BatchAxis> outputs;
  Attrs attrs;
  ScalarOp combine = ScalarOp::Add;
};

/// How to compute `node` if its operand number `input` is split at `where`. Empty if that operand
/// has to be whole. The answer's form never depends on `rows.own`.
std::optional<SplitNode> split_node(const Graph& graph, const Node& node, std::size_t input,
                                    BatchAxis where, const BatchRows& rows);

/// Where a reshape from `from` to `to` leaves the batch, if that is within one axis.
std::optional<BatchAxis> after_reshape(const Shape& from, BatchAxis where, const Shape& to,
                                       std::int64_t rows);

/// Where the batch lies in an operand of shape `from`, given that it lies at `where` once the
/// operand is broadcast to `to`. Empty if all rows share the operand.
std::optional<BatchAxis> before_broadcast(const Shape& from, const Shape& to, BatchAxis where);

}  // namespace surefit
