#include "ops/indexing.h"

#include <limits>
#include <numeric>

#include "core/dtypes.h"
#include "core/errors.h"
#include "core/refusal.h"
#include "ir/dispatch.h"
#include "ops/elementwise.h"
#include "ops/promotion.h"
#include "ops/records.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

// Both operations work on a table [outer, size, inner] and int32 indices [1 or outer, n].
Tensor gather_rows(const Tensor& table, const Tensor& indices);

}  // namespace

SUREFIT_OP(
    kScatterSum, .name = "scatter_sum", .kind = OpKind::Native, .infer = shape_from<ShapeAttrs>,
    .gradient = [](const GradArgs& a) { return Tensors{gather_rows(a.upstream(), a.input(1))}; });

SUREFIT_OP(
    kGather, .name = "gather", .kind = OpKind::Gather,
    .infer =
        [](const Types& inputs, const Attrs&) {
          TensorType result = inputs[0];
          result.shape[1] = inputs[1].shape[1];
          return Types{result};
        },
    .gradient =
        [](const GradArgs& a) {
          return Tensors{
              invoke(kScatterSum, {a.upstream(), a.input(1)}, ShapeAttrs{a.input(0).shape()})};
        });

SUREFIT_OP(
    kUpdateSlice, .name = "update_slice", .kind = OpKind::Update,
    .infer = [](const Types& inputs, const Attrs&) { return Types{inputs[1]}; },
    .gradient =
        [](const GradArgs& a) {
          const int axis = a.attrs.as<AxisAttrs>().axis;
          const Tensor& start = a.input(2);
          return a.each(
              [&] {
                return gather_unchecked(a.upstream(), start + arange(a.input().dim(axis)), axis);
              },
              [&] { return update_slice(a.upstream(), start, zeros_like(a.input()), axis); });
        });

SUREFIT_OP(kCheckIndex, elementwise("check_index", ScalarOp::CheckIndex, no_gradient));

namespace {

Tensor gather_rows(const Tensor& table, const Tensor& indices) {
  return invoke(kGather, {table, indices});
}

Shape table_shape(const Shape& shape, std::size_t axis) {
  return {element_count(shape, 0, axis), shape[axis], element_count(shape, axis + 1, shape.size())};
}

Shape gathered_shape(const Shape& shape, const Shape& indices, int axis) {
  Shape result = shape;
  result.insert(result.erase(result.begin() + axis), indices.begin(), indices.end());
  return result;
}

/// A user's indices into an axis of `size`, as int32 in [0, size).
Tensor resolve(std::string_view operation, const Tensor& indices, std::int64_t size) {
  if (is_floating(indices.dtype()) || indices.dtype() == DType::Bool) {
    fail("{}: indices must be integers, got {}", operation, to_string(indices.dtype()));
  }
  if (size == 0 && indices.size() > 0)
    fail("{}: an index is out of range: the axis is empty", operation);
  if (size > std::numeric_limits<std::int32_t>::max()) {
    fail("{}: an indexed axis has at most 2^31 - 1 elements, got {}", operation, size);
  }
  const Tensor wide = cast(indices, held_as(indices.dtype()));
  return checked_index(is_signed(indices.dtype()) ? where(wide < 0, wide + size, wide) : wide,
                       size);
}

}  // namespace

void fail_index_check() {
  fail<IndexError>(
      "an index is out of range: check the indices given to gather, take_along_axis or "
      "scatter_add, that every class label is below the number of classes, and that every id "
      "given to an Embedding is from 0 to input_dim - 1");
}

Tensor checked_index(const Tensor& indices, std::int64_t limit) {
  const DType dtype = held_as(indices.dtype()) == DType::Int64 ? DType::Int64 : DType::Int32;
  return cast(invoke(kCheckIndex, {cast(indices, dtype), scalar_of({.integer = limit}, dtype)}),
              DType::Int32);
}

Tensor gather_unchecked(const Tensor& x, const Tensor& indices, int axis) {
  const Tensor rows =
      gather_rows(reshape(x, table_shape(x.shape(), axis)), reshape(indices, {1, indices.size()}));
  return reshape(rows, gathered_shape(x.shape(), indices.shape(), axis));
}

Tensor update_slice(const Tensor& x, const Tensor& start, const Tensor& part, int axis) {
  if (part.shape() == x.shape()) return part;
  return part.size() == 0 ? x : invoke(kUpdateSlice, {part, x, start}, AxisAttrs{axis});
}

Tensor gather(const Tensor& x, const Tensor& indices, int axis) {
  axis = normalize_axis("gather", axis, x.shape().size());
  return gather_unchecked(x, resolve("gather", indices, x.dim(axis)), axis);
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis) {
  if (indices.rank() != x.rank()) {
    fail("take_along_axis: the indices {} must have as many axes as {}", to_string(indices.shape()),
         to_string(x.shape()));
  }
  axis = normalize_axis("take_along_axis", axis, x.shape().size());
  // With the axis last, every row has indices of its own. The swap is its own inverse.
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[axis], order.back());
  const Tensor values = transpose(x, order);
  const Tensor positions = transpose(resolve("take_along_axis", indices, x.dim(axis)), order);

  const auto others = [](const Tensor& t) { return Shape(t.shape().begin(), t.shape().end() - 1); };
  const Shape rows = broadcast_shapes("take_along_axis", others(values), others(positions));
  const auto ending = [&](const Tensor& t) {
    Shape shape = rows;
    shape.push_back(t.dim(-1));
    return shape;
  };
  const std::int64_t count = element_count(rows);
  const Tensor taken =
      gather_rows(reshape(broadcast_to(values, ending(values)), {count, values.dim(-1), 1}),
                  reshape(broadcast_to(positions, ending(positions)), {count, positions.dim(-1)}));
  return transpose(reshape(taken, ending(positions)), order);
}

Tensor scatter_add(const Tensor& x, const Tensor& indices, const Tensor& updates, int axis) {
  axis = normalize_axis("scatter_add", axis, x.shape().size());
  const Shape wanted = gathered_shape(x.shape(), indices.shape(), axis);
  if (broadcast_shapes("scatter_add", updates.shape(), wanted) != wanted) {
    fail("scatter_add: the updates {} do not broadcast to {}", to_string(updates.shape()),
         to_string(wanted));
  }
  const DType common = common_dtype({x, updates});
  const DType wide = held_as(common);
  const Shape table = table_shape(x.shape(), axis);
  const Tensor positions = reshape(resolve("scatter_add", indices, table[1]), {1, indices.size()});
  const Tensor rows =
      reshape(broadcast_to(cast(updates, wide), wanted), {table[0], indices.size(), table[2]});
  const Tensor sums = reshape(invoke(kScatterSum, {rows, positions}, ShapeAttrs{table}), x.shape());
  return cast(x + sums, common == DType::Bool ? wide : common);
}

}  // namespace surefit
