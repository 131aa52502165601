#pragma once

// The gradient of a gather is a large table in which few rows are not zeros. These are the tools of
// the passes that work on those rows alone.

#include <cstdint>
#include <functional>
#include <unordered_map>
#include <vector>

#include "ir/trace.h"

namespace surefit {

/// Whether `node` is such a gradient, with so few rows that it pays never to store the table.
bool is_row_gradient(const Graph& graph, const Node& node);

/// Whether each element of the result comes from the same element of the operands, and from
/// operands that are single numbers.
bool is_pointwise(const Graph& graph, const Node& node);

/// The values of more than one element that `roots` follow from through pointwise nodes, and that
/// no pointwise node gives. They are in the graph's order.
std::vector<ValueId> sources_of(const Graph& graph, std::vector<ValueId> roots);

/// Calls a graph's pointwise operations again, on operands of another shape.
class Recomputation {
 public:
  /// Gives what stands for a value, or no tensor if its node is to be called.
  using Source = std::function<Tensor(ValueId value)>;

  Recomputation(const Graph& graph, Source source) : graph_(graph), source_(std::move(source)) {}
  Tensor operator()(ValueId root);

 private:
  const Graph& graph_;
  Source source_;
  std::unordered_map<ValueId, Tensor> known_;
};

/// The rows that some gradients of one table name, each in the place where it is first named.
class NamedRows {
 public:
  /// `gradients` are results of kScatterSum in `trace`.
  NamedRows(Trace& trace, const std::vector<ValueId>& gradients);

  /// The ids of all the gradients, one after another, as [1, count].
  const Tensor& ids() const { return ids_; }
  /// Those ids, with -1 for each that has come before.
  Tensor distinct_ids() const;
  /// One of the gradients as [1, count, inner], with zeros for an id that has come before.
  Tensor rows_of(ValueId gradient) const;

 private:
  Trace& trace_;
  Tensor ids_, places_;
};

/// A cheaper form of the sum of all of `x`, if that is zero wherever some such gradients are, as in
/// their norm. Otherwise no tensor.
Tensor sum_over_named_rows(Trace& trace, const Tensor& x);

}  // namespace surefit
