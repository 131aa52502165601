#include <algorithm>
#include <numeric>
#include <set>

#include "compiler/passes/passes.h"
#include "compiler/sizes.h"
#include "core/dtypes.h"
#include "ir/rewrite.h"
#include "ops/layout.h"
#include "ops/records.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

/// The length of each of about `parts` parts of `size`. It divides `size` if it can, since a
/// remainder costs a kernel, and is a multiple of `unit`, so that parts start on whole vectors.
std::int64_t part_length(std::int64_t size, std::int64_t parts, std::int64_t unit) {
  for (std::int64_t distance = 0; distance <= parts / 2; ++distance) {
    for (const std::int64_t count : {parts - distance, parts + distance}) {
      if (count > 1 && size % (count * unit) == 0) return size / count;
    }
  }
  return std::min(size, round_up(ceil_div(size, parts), unit));
}

/// The whole parts of `axis`, as the two axes [count, length].
Tensor cut(const Tensor& x, int axis, std::int64_t length) {
  Shape shape = x.shape();
  const std::int64_t count = shape[axis] / length;
  shape[axis] = length;
  shape.insert(shape.begin() + axis, count);
  return reshape(narrow(x, axis, 0, count * length), shape);
}

/// What `cut` leaves over.
Tensor rest(const Tensor& x, int axis, std::int64_t length) {
  const std::int64_t count = x.dim(axis) % length;
  return narrow(x, axis, x.dim(axis) - count, count);
}

Tensor split_k(const Tensor& a, const Tensor& b, std::int64_t parts, bool is_tiled) {
  const int rank = a.rank();
  const std::int64_t length = part_length(a.dim(-1), parts, is_half(a.dtype()) ? 8 : 4);
  std::vector<int> order(rank + 1);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[rank - 2], order[rank - 1]);
  const auto multiply = [&](const Tensor& left, const Tensor& right) {
    return is_tiled || is_half(a.dtype())
               ? invoke(kTiledMatmul, {left, right}, CastAttrs{DType::Float32})
               : matmul(left, right);
  };
  Tensor total =
      sum(multiply(transpose(cut(a, rank - 1, length), order), cut(b, rank - 2, length)), rank - 2);
  if (a.dim(-1) % length != 0)
    total = total + multiply(rest(a, rank - 1, length), rest(b, rank - 2, length));
  return cast(total, a.dtype());
}

/// A reduction's operand with neighbouring reduced axes joined, of which the longest is cut.
class Parts {
 public:
  /// Parts that are summed `in_epilogue` of a GEMM are exactly as many as asked for.
  Parts(const Shape& input, const Ints& axes, std::int64_t parts, bool in_epilogue)
      : in_epilogue_(in_epilogue) {
    Ints outermost;
    for (int axis = 0; axis < std::ssize(input); ++axis) {
      const bool reduces = std::binary_search(axes.begin(), axes.end(), axis);
      if (reduces && std::binary_search(axes.begin(), axes.end(), axis - 1)) {
        shape_.back() *= input[axis];
        continue;
      }
      if (reduces) reduced_.push_back(std::ssize(shape_));
      shape_.push_back(input[axis]);
      outermost.push_back(input[axis]);
    }
    const auto longest = std::max_element(reduced_.begin(), reduced_.end(),
                                          [&](auto p, auto q) { return shape_[p] < shape_[q]; });
    axis_ = static_cast<int>(*longest);
    kept_at_ = static_cast<int>(axis_ - (longest - reduced_.begin()));
    // Parts of whole images, say, keep the index arithmetic of whatever is fused before them
    // simple.
    const bool by_outermost = outermost[axis_] >= parts && outermost[axis_] < shape_[axis_];
    const std::int64_t unit = by_outermost                      ? shape_[axis_] / outermost[axis_]
                              : axis_ + 1 == std::ssize(shape_) ? 4
                                                                : 1;
    length_ = in_epilogue ? shape_[axis_] / parts : part_length(shape_[axis_], parts, unit);
    within_ = reduced_;
    for (std::int64_t& each : within_) each += each >= axis_ ? 1 : 0;
  }

  bool are_equal() const { return shape_[axis_] % length_ == 0; }

  Tensor reduce(const OpDef& op, const Tensor& input) const {
    const Tensor x = reshape(input, shape_);
    Tensors partial{invoke(op, {cut(x, axis_, length_)}, ReduceAttrs{within_})};
    if (!are_equal()) {
      partial.push_back(
          expand_dims(invoke(op, {rest(x, axis_, length_)}, ReduceAttrs{reduced_}), kept_at_));
    }
    return invoke(op, {concatenate(partial, kept_at_)}, ReduceAttrs{{kept_at_}});
  }

  /// The sum of (input - centre)^2, for a centre that has one value for each result. Equal parts
  /// measure from a pivot of their own, so that they need not wait for the centre, which is most
  /// often the mean of them all. Unlike a difference of squares, this does not cancel.
  Tensor squared_distances(const Tensor& input, const Tensor& centre) const {
    const Tensor x = cut(reshape(input, shape_), axis_, length_);
    const std::vector<int> within(within_.begin(), within_.end());
    const Tensor totals = sum(x, within, true);
    const std::int64_t count = x.size() / totals.size();
    // A part's first element needs no pass of its own, which counts once the caches are too small.
    // If it is an outlier, the sum loses up to `count` roundings, so a long part takes its mean.
    constexpr std::int64_t kUncached = 1 << 23, kLongestPart = 4096;
    Tensor pivots = x;
    for (const int axis : within) pivots = narrow(pivots, axis, 0, 1);
    if ((x.size() < kUncached && !in_epilogue_) || count > kLongestPart) pivots = totals / count;
    Shape spread = pivots.shape();
    spread[axis_] = 1;
    const Tensor apart = pivots - reshape(centre, spread);
    const Tensor deviations = x - pivots;
    const Tensor squares = sum(square(deviations), within, true) +
                           apart * (apart * count + 2 * sum(deviations, within, true));
    return sum(reshape(squares, sum(x, within).shape()), kept_at_);
  }

 private:
  bool in_epilogue_;
  Shape shape_;
  Ints reduced_, within_;  // Before and after the cut.
  int axis_ = 0;
  int kept_at_ = 0;  // Where the axis of the parts is, once each is reduced.
  std::int64_t length_ = 1;
};

/// a and b, if `x` is (a - b)^2 and b is the same all along `axes`.
std::optional<Tensors> as_squared_distance(Trace& trace, const Tensor& x, const Ints& axes) {
  const auto operands = [&](const Tensor& of, ScalarOp op) {
    const std::optional<Node> node = trace.producer(of);
    const bool is_it = node && node->op->kind == OpKind::Elementwise && node->op->scalar == op;
    return is_it ? node->inputs : std::vector<ValueId>();
  };
  const std::vector<ValueId> factors = operands(x, ScalarOp::Multiply);
  if (!is_floating(x.dtype()) || factors.empty() || factors[0] != factors[1]) return std::nullopt;
  const std::vector<ValueId> ends = operands(trace.tensor_of(factors[0]), ScalarOp::Subtract);
  if (ends.empty()) return std::nullopt;
  const Tensors both{trace.tensor_of(ends[0]), trace.tensor_of(ends[1])};
  Shape spread = x.shape();
  for (const std::int64_t axis : axes) spread[axis] = 1;
  return both[0].shape() == x.shape() && both[1].shape() == spread ? std::optional(both)
                                                                   : std::nullopt;
}

/// The matmul that `x` follows from element by element, if that is the last thing it waits for.
const Node* latest_matmul(const Graph& graph, ValueId x) {
  for (std::set<ValueId> pending{x}; !pending.empty();) {
    const Node* node = graph.producer(pending.extract(std::prev(pending.end())).value());
    if (node == nullptr) continue;
    const OpKind kind = node->op->kind;
    if (kind == OpKind::Matmul)
      return elements_of(graph, node->outputs[0]) == elements_of(graph, x) ? node : nullptr;
    if (kind == OpKind::Reduce || is_opaque(kind)) return nullptr;
    pending.insert(node->inputs.begin(), node->inputs.end());
  }
  return nullptr;
}

/// The parts in which that matmul's epilogue could reduce `x` over its leading `axes`, or 0.
std::int64_t parts_in_epilogue(Trace& trace, const Tensor& x, const Ints& axes,
                               const Target& target) {
  const ValueId value = trace.value_of(x);
  const Node* product = latest_matmul(trace.graph(), value);
  if (product == nullptr || x.dtype() != DType::Float32 || axes.back() + 1 != std::ssize(axes))
    return 0;
  const GemmSize size = gemm_size(trace.graph(), *product);
  return size.batch == 1 && size.rows == element_count(x.shape(), 0, axes.size())
             ? target.parts_in_epilogue(size, 0)
             : 0;
}

Tensor split_reduction(Trace& trace, const Node& node, const Tensor& x, std::int64_t count,
                       const Target& target) {
  const Ints& axes = node.attrs.as<ReduceAttrs>().axes;
  const std::optional<Tensors> ends =
      node.op->scalar == ScalarOp::Add ? as_squared_distance(trace, x, axes) : std::nullopt;
  const std::int64_t fused = parts_in_epilogue(trace, ends ? (*ends)[0] : x, axes, target);
  const Parts parts(x.shape(), axes, fused > 0 ? fused : count, fused > 0);
  return ends && parts.are_equal() ? parts.squared_distances((*ends)[0], (*ends)[1])
                                   : parts.reduce(*node.op, x);
}

/// Whether a long reduction gives only a few channels, whose runs in memory are shorter than a
/// vector. Reducing its innermost axis last makes them as long as a row of the image.
bool has_short_runs(const Graph& graph, const Node& node) {
  constexpr std::int64_t kShortestRun = 16, kLeastColumns = 1024;
  if (node.op->kind != OpKind::Reduce) return false;
  const ReductionSize size = reduction_size(graph, node);
  const Ints& axes = node.attrs.as<ReduceAttrs>().axes;
  if (!size.across_rows || size.rows >= kShortestRun || size.columns < kLeastColumns) return false;
  const std::int64_t innermost = graph.type(node.inputs[0]).shape[axes.back()];
  return innermost * size.rows >= kShortestRun && size.columns >= kShortestRun * innermost;
}

void lengthen_runs(Graph& graph) {
  const auto concerns = [&](const Node& node) { return has_short_runs(graph, node); };
  rewrite_where(graph, concerns,
                [&](Trace&, const Node& node, const Tensors& inputs) -> std::optional<Tensors> {
                  if (!concerns(node)) return std::nullopt;
                  Ints outer = node.attrs.as<ReduceAttrs>().axes;
                  const std::int64_t last = outer.back() + 1 - std::ssize(outer);
                  outer.pop_back();
                  const Tensor rows = invoke(*node.op, inputs, ReduceAttrs{outer});
                  return Tensors{invoke(*node.op, {rows}, ReduceAttrs{{last}})};
                });
}

}  // namespace

Graph split_sums(Graph graph, const Target& target) {
  if (target.minds_scattered_loads()) lengthen_runs(graph);
  const auto parts_for = [&](const Node& node) -> std::int64_t {
    if (node.op->kind == OpKind::Matmul) return target.parts_for(gemm_size(graph, node));
    return node.op->kind == OpKind::Reduce ? target.parts_for(reduction_size(graph, node)) : 1;
  };
  rewrite_where(
      graph, [&](const Node& node) { return parts_for(node) > 1; },
      [&](Trace& trace, const Node& node, const Tensors& inputs) -> std::optional<Tensors> {
        const std::int64_t parts = parts_for(node);
        if (parts <= 1) return std::nullopt;
        if (node.op->kind == OpKind::Matmul)
          return Tensors{split_k(inputs[0], inputs[1], parts,
                                 target.uses_large_tiles(gemm_size(graph, node)))};
        return Tensors{split_reduction(trace, node, inputs[0], parts, target)};
      });
  return graph;
}

}  // namespace surefit
