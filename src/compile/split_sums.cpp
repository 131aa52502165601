#include <algorithm>
#include <numeric>

#include "compile/passes.h"
#include "compile/sizes.h"
#include "compile/trace.h"
#include "ops/layout.h"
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

Tensor split_product(const Tensor& a, const Tensor& b, std::int64_t parts) {
  const int rank = a.rank();
  const std::int64_t length = part_length(a.dim(-1), parts, 4);
  std::vector<int> order(rank + 1);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[rank - 2], order[rank - 1]);
  const Tensor total =
      sum(matmul(transpose(cut(a, rank - 1, length), order), cut(b, rank - 2, length)), rank - 2);
  return a.dim(-1) % length == 0
             ? total
             : total + matmul(rest(a, rank - 1, length), rest(b, rank - 2, length));
}

Tensor split_reduction(const OpDef& op, const Tensor& input, const Ints& axes, std::int64_t parts) {
  // With neighbouring reduced axes joined, the longest one is cut.
  Shape shape;
  Ints reduced;
  Ints outermost;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const bool reduces = std::binary_search(axes.begin(), axes.end(), axis);
    if (reduces && std::binary_search(axes.begin(), axes.end(), axis - 1)) {
      shape.back() *= input.dim(axis);
      continue;
    }
    if (reduces) reduced.push_back(std::ssize(shape));
    shape.push_back(input.dim(axis));
    outermost.push_back(input.dim(axis));
  }
  const Tensor x = reshape(input, shape);
  const auto longest = std::max_element(reduced.begin(), reduced.end(),
                                        [&](auto p, auto q) { return shape[p] < shape[q]; });
  const auto axis = static_cast<int>(*longest);
  const auto kept_at = static_cast<int>(axis - (longest - reduced.begin()));
  // Parts of whole images, say, keep the index arithmetic of whatever is fused before them simple.
  const bool by_outermost = outermost[axis] >= parts && outermost[axis] < shape[axis];
  const std::int64_t unit = by_outermost           ? shape[axis] / outermost[axis]
                            : axis + 1 == x.rank() ? 4
                                                   : 1;
  const std::int64_t length = part_length(shape[axis], parts, unit);

  Ints within = reduced;
  for (std::int64_t& each : within) each += each >= axis ? 1 : 0;
  Tensors partial{invoke(op, {cut(x, axis, length)}, {.axes = within})};
  if (shape[axis] % length != 0) {
    partial.push_back(expand_dims(invoke(op, {rest(x, axis, length)}, {.axes = reduced}), kept_at));
  }
  return invoke(op, {concatenate(partial, kept_at)}, {.axes = {kept_at}});
}

}  // namespace

Graph split_sums(const Graph& graph, const Target& target) {
  return rewrite(graph,
                 [&](Trace&, const Node& node, const Tensors& inputs) -> std::optional<Tensors> {
                   if (node.op->kind == OpKind::Product) {
                     const std::int64_t parts = target.parts_for(product_size(graph, node));
                     if (parts > 1) return Tensors{split_product(inputs[0], inputs[1], parts)};
                   } else if (node.op->kind == OpKind::Reduce) {
                     const std::int64_t parts = target.parts_for(reduction_size(graph, node));
                     if (parts > 1)
                       return Tensors{split_reduction(*node.op, inputs[0], node.attrs.axes, parts)};
                   }
                   return std::nullopt;
                 });
}

}  // namespace surefit
