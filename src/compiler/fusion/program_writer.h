#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "compiler/kernel.h"
#include "ir/graph.h"

namespace surefit {

/// Writes the instructions that give one element of a graph's value. Buffers are numbered as the
/// graph's values.
class ProgramWriter {
 public:
  /// Returns the instruction that gives a node's value, or nothing if the writer is to inline the
  /// node.
  using Source = std::function<std::optional<int>(ValueId value, const Index& index)>;

  ProgramWriter(const Graph& graph, Program& program, Source source)
      : graph_(graph), program_(program), source_(std::move(source)) {}

  /// The element at the row-major position `index`.
  int element(ValueId value, const Index& index);
  /// The same, from the node's inputs. Not for reductions, matmuls and native operations.
  int compute(const Node& node, const Index& index);
  int load(ValueId value, const Index& index);

 private:
  int fetch(ValueId value, const Index& index);
  int elementwise(const Node& node, const Index& index);
  int gather(const Node& node, const Index& index);
  int pad(const Node& node, const Index& index);
  int concatenate(const Node& node, const Index& index);
  int random(const Node& node, const Index& index);

  std::vector<Index> coordinates_in(const Shape& shape, const Index& index);
  Index through(const StridedView& view, const Shape& shape, const Index& index);
  /// Clamps `coordinate` to [0, size). Also returns the instruction that says whether it was in
  /// range, or -1 if it always is.
  std::pair<Index, int> clamped(const Index& coordinate, std::int64_t step, std::int64_t size);

  int literal(const Literal& value, DType dtype);
  int position(const Index& index);
  int scalar(ScalarOp op, DType dtype, std::vector<int> operands);

  const Graph& graph_;
  Program& program_;
  Source source_;
  std::unordered_multimap<ValueId, std::pair<Index, int>> known_;
};

}  // namespace surefit
