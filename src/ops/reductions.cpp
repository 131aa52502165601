#include "ops/reductions.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "core/dtypes.h"
#include "core/errors.h"
#include "ir/dispatch.h"
#include "ops/promotion.h"
#include "ops/records.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

Shape reduced_shape(const Shape& shape, const Ints& axes, bool keep_dims) {
  Shape result;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!std::binary_search(axes.begin(), axes.end(), axis)) {
      result.push_back(shape[axis]);
    } else if (keep_dims) {
      result.push_back(1);
    }
  }
  return result;
}

Types reduction_rule(const Types& inputs, const Attrs& attrs) {
  return {{reduced_shape(inputs[0].shape, attrs.as<ReduceAttrs>().axes, false), inputs[0].dtype}};
}

Axes axes_of(const GradArgs& a) {
  const Ints& axes = a.attrs.as<ReduceAttrs>().axes;
  return std::vector<int>(axes.begin(), axes.end());
}

/// A reduced tensor, ready to broadcast against the input.
Tensor kept(const GradArgs& a, const Tensor& reduced) {
  return reshape(reduced, reduced_shape(a.input().shape(), a.attrs.as<ReduceAttrs>().axes, true));
}

Tensors extremum_gradient(const GradArgs& a) {
  const Tensor chosen = cast(equal(a.input(), kept(a, a.output())), a.input().dtype());
  return {chosen * (kept(a, a.upstream()) / sum(chosen, axes_of(a), true))};
}

// For each element of `x`, which has no zeros, the product of the others. The whole product can
// underflow where these do not, so the smallest element is left out of it until the end.
Tensor products_of_others(const GradArgs& a, const Tensor& x) {
  if (x.size() == 0) return x;
  Shape along(x.shape().size(), 1);
  for (const std::int64_t axis : a.attrs.as<ReduceAttrs>().axes) along[axis] = x.shape()[axis];
  const std::int64_t count = element_count(along);
  const DType dtype = std::in_range<std::int32_t>(count) ? DType::Int32 : DType::Int64;
  const Tensor indices = reshape(arange(count, dtype, x.device()), along);
  const Axes axes = axes_of(a);
  const Tensor sizes = abs(stop_gradient(x));
  const Tensor candidates = where(equal(sizes, min(sizes, axes, true)), indices, count);
  const Tensor is_smallest = equal(indices, min(candidates, axes, true));
  const Tensor others = where(is_smallest, 1, x);
  const Tensor rest = prod(others, axes, true);
  return where(is_smallest, rest, rest / others * sum(where(is_smallest, x, 0), axes, true));
}

// The product of the other elements, without dividing by zero. Where there is one zero, it
// enters as a factor of the others' gradients, so that second derivatives are right too.
Tensors product_gradient(const GradArgs& a) {
  const Tensor is_zero = equal(a.input(), 0);
  const Tensor safe = where(is_zero, 1, a.input());
  const Tensor zeros_only = where(is_zero, a.input(), 0);
  const Tensor other_zeros = sum(is_zero, axes_of(a), true) - is_zero;
  const Tensor the_other_zero = sum(zeros_only, axes_of(a), true) - zeros_only;
  const Tensor factor =
      where(equal(other_zeros, 0), 1, where(equal(other_zeros, 1), the_other_zero, 0));
  return {kept(a, a.upstream()) * factor * products_of_others(a, safe)};
}

}  // namespace

SUREFIT_OP(
    kSum, "sum", OpKind::Reduce, reduction_rule,
    [](const GradArgs& a) {
      return Tensors{broadcast_to(kept(a, a.upstream()), a.input().shape())};
    },
    ScalarOp::Add);
SUREFIT_OP(kProd, "prod", OpKind::Reduce, reduction_rule, product_gradient, ScalarOp::Multiply);
SUREFIT_OP(kMax, "max", OpKind::Reduce, reduction_rule, extremum_gradient, ScalarOp::Maximum);
SUREFIT_OP(kMin, "min", OpKind::Reduce, reduction_rule, extremum_gradient, ScalarOp::Minimum);

namespace {

Tensor deviations(const Tensor& x, const Axes& axes) { return x - mean(x, axes, true); }

}  // namespace

// Deviations add up to zero, so nothing flows back through the mean, which saves a reduction.
SUREFIT_OP(
    kSquaredDeviations, .name = "squared_deviations", .kind = OpKind::Composite,
    .infer = reduction_rule,
    .gradient =
        [](const GradArgs& a) {
          return Tensors{deviations(a.input(), axes_of(a)) * (2 * kept(a, a.upstream()))};
        },
    .expand =
        [](const Tensors& in, const Attrs& attrs) {
          const Ints& given = attrs.as<ReduceAttrs>().axes;
          const std::vector<int> axes(given.begin(), given.end());
          return Tensors{sum(square(deviations(in[0], axes)), axes)};
        });

namespace {

/// Sorted and not negative.
Ints resolve(std::string_view operation, const Tensor& x, const Axes& axes) {
  Ints result;
  if (!axes.list()) {
    result.resize(x.shape().size());
    std::iota(result.begin(), result.end(), 0);
    return result;
  }
  for (const int axis : *axes.list())
    result.push_back(normalize_axis(operation, axis, x.shape().size()));
  std::sort(result.begin(), result.end());
  const auto repeated = std::adjacent_find(result.begin(), result.end());
  if (repeated != result.end()) fail("{}: axis {} is repeated", operation, *repeated);
  return result;
}

std::int64_t reduced_count(const Tensor& x, const Ints& axes) {
  std::int64_t count = 1;
  for (const std::int64_t axis : axes) count *= x.shape()[axis];
  return count;
}

/// Totals are kept in the dtype that holds `x`. Those of bools and small integers stay in it.
Tensor reduce(const OpDef& op, const Tensor& x, const Axes& axes, bool keep_dims) {
  const Ints list = resolve(op.name, x, axes);
  const Tensor wide = cast(x, held_as(x.dtype()));
  const Tensor totals = list.empty() ? wide : invoke(op, {wide}, ReduceAttrs{list});
  const Tensor result = wide.dtype() == DType::Int32 ? totals : cast(totals, x.dtype());
  return reshape(result, reduced_shape(x.shape(), list, keep_dims));
}

/// `function` of `x` as a float, where a 16-bit one is rounded only at the end.
template <class Function>
Tensor rounded_once(const Tensor& x, const Function& function) {
  const DType dtype = floating_dtype({x});
  return cast(function(cast(x, held_as(dtype))), dtype);
}

void require_choice(std::string_view operation, const Tensor& x, const Axes& axes) {
  if (reduced_count(x, resolve(operation, x, axes)) == 0) {
    fail("{}: cannot reduce an empty axis of {}", operation, to_string(x.shape()));
  }
}

Tensor extremum(const OpDef& op, const Tensor& x, const Axes& axes, bool keep_dims) {
  require_choice(op.name, x, axes);
  return cast(reduce(op, x, axes, keep_dims), x.dtype());
}

Tensor position_of(const OpDef& op, std::string_view name, const Tensor& x, int axis,
                   bool keep_dims) {
  require_choice(name, x, axis);
  Shape along(x.shape().size(), 1);
  const std::int64_t size = x.dim(axis);
  if (size > std::numeric_limits<std::int32_t>::max()) {
    fail("{}: an axis of {} elements is too long for an int32 position", name, size);
  }
  along[normalize_axis(name, axis, along.size())] = size;
  const Tensor values = stop_gradient(x);
  Tensor found = equal(values, extremum(op, values, axis, true));
  if (is_floating(x.dtype())) found = logical_or(found, is_nan(values));
  const Tensor positions = reshape(arange(size, DType::Int32, x.device()), along);
  return min(where(found, positions, size), axis, keep_dims);
}

Tensor truth(const Tensor& x) { return cast(x, DType::Bool); }

}  // namespace

Tensor sum(const Tensor& x, const Axes& axes, bool keep_dims) {
  return reduce(kSum, x, axes, keep_dims);
}
Tensor prod(const Tensor& x, const Axes& axes, bool keep_dims) {
  return reduce(kProd, x, axes, keep_dims);
}
Tensor max(const Tensor& x, const Axes& axes, bool keep_dims) {
  return extremum(kMax, x, axes, keep_dims);
}
Tensor min(const Tensor& x, const Axes& axes, bool keep_dims) {
  return extremum(kMin, x, axes, keep_dims);
}
Tensor any(const Tensor& x, const Axes& axes, bool keep_dims) {
  return reduce(kMax, truth(x), axes, keep_dims) > 0;
}
Tensor all(const Tensor& x, const Axes& axes, bool keep_dims) {
  return reduce(kMin, truth(x), axes, keep_dims) > 0;
}
Tensor argmax(const Tensor& x, int axis, bool keep_dims) {
  return position_of(kMax, "argmax", x, axis, keep_dims);
}
Tensor argmin(const Tensor& x, int axis, bool keep_dims) {
  return position_of(kMin, "argmin", x, axis, keep_dims);
}

Tensor mean(const Tensor& x, const Axes& axes, bool keep_dims) {
  const std::int64_t count = reduced_count(x, resolve("mean", x, axes));
  return rounded_once(x, [&](const Tensor& wide) { return sum(wide, axes, keep_dims) / count; });
}

Tensor variance(const Tensor& x, const Axes& axes, bool keep_dims) {
  const Ints list = resolve("variance", x, axes);
  return rounded_once(x, [&](const Tensor& wide) {
    return reshape(invoke(kSquaredDeviations, {wide}, ReduceAttrs{list}),
                   reduced_shape(x.shape(), list, keep_dims)) /
           reduced_count(x, list);
  });
}

Tensor logsumexp(const Tensor& x, const Axes& axes, bool keep_dims) {
  const Shape shape = reduced_shape(x.shape(), resolve("logsumexp", x, axes), keep_dims);
  return rounded_once(x, [&](const Tensor& wide) {
    const Tensor largest = reduce(kMax, stop_gradient(wide), axes, true);
    const Tensor shift = where(is_finite(largest), largest, 0);
    return reshape(log(sum(exp(wide - shift), axes, true)) + shift, shape);
  });
}

Tensor sum_to_shape(const Tensor& x, const Shape& shape) {
  const int added = x.rank() - static_cast<int>(shape.size());
  std::vector<int> axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) != 1 && (axis < added || shape[axis - added] == 1)) axes.push_back(axis);
  }
  return reshape(sum(x, axes), shape);
}

}  // namespace surefit
