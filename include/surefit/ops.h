#pragma once

// Operations on tensors, with NumPy's meaning and broadcasting unless a comment says otherwise.
//
// Negative axes count from the end. An operation runs on the GPU if any operand lives there, and
// copies the others to it. Bad shapes, dtypes and axes throw InputError where the call is made.

#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "surefit/tensor.h"

namespace surefit {

// ---- Creation ----

Tensor zeros(const Shape& shape, DType dtype = DType::Float32, Device device = {});
Tensor ones(const Shape& shape, DType dtype = DType::Float32, Device device = {});
Tensor full(const Shape& shape, const Tensor& value, DType dtype = DType::Float32,
            Device device = {});
Tensor zeros_like(const Tensor& x);
Tensor ones_like(const Tensor& x);
/// 0, 1, ..., count - 1.
Tensor arange(std::int64_t count, DType dtype = DType::Int32, Device device = {});
/// Adds a last axis of size `classes`. An index outside [0, classes) gives a row of zeros.
Tensor one_hot(const Tensor& indices, std::int64_t classes, DType dtype = DType::Float32);

// ---- Element-wise ----

/// Floats become integers by truncation, saturating, with NaN as 0. Narrower integers wrap.
Tensor cast(const Tensor& x, DType dtype);
/// The same values, through which no gradient flows.
Tensor stop_gradient(const Tensor& x);

// Integer arithmetic wraps. Arithmetic on two bool operands is done in int32.
Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
/// True division: integers give float32.
Tensor operator/(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& x);
/// Rounds down, as in Python. An integer divided by zero is 0.
Tensor floor_divide(const Tensor& a, const Tensor& b);
/// Has the sign of `b`, as in Python. An integer modulo zero is 0.
Tensor mod(const Tensor& a, const Tensor& b);
/// Computed in floating point: integers give float32.
Tensor pow(const Tensor& base, const Tensor& exponent);
/// NaN wins. Equal operands share the gradient.
Tensor maximum(const Tensor& a, const Tensor& b);
Tensor minimum(const Tensor& a, const Tensor& b);
/// The gradient passes to `x` wherever low <= x <= high.
Tensor clip(const Tensor& x, const Tensor& low, const Tensor& high);
Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor square(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
/// Halves go to the even neighbour.
Tensor round(const Tensor& x);

// These convert integers to float32.
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor erf(const Tensor& x);

// These give bool tensors. Logical operations take any non-zero value as true.
Tensor equal(const Tensor& a, const Tensor& b);
Tensor not_equal(const Tensor& a, const Tensor& b);
Tensor operator<(const Tensor& a, const Tensor& b);
Tensor operator<=(const Tensor& a, const Tensor& b);
Tensor operator>(const Tensor& a, const Tensor& b);
Tensor operator>=(const Tensor& a, const Tensor& b);
Tensor logical_and(const Tensor& a, const Tensor& b);
Tensor logical_or(const Tensor& a, const Tensor& b);
Tensor logical_not(const Tensor& x);
Tensor is_nan(const Tensor& x);
Tensor is_finite(const Tensor& x);

Tensor where(const Tensor& condition, const Tensor& if_true, const Tensor& if_false);

// ---- Activations ----

/// NaN stays NaN. The gradient at 0 is 0.
Tensor relu(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor softplus(const Tensor& x);
Tensor softmax(const Tensor& x, int axis = -1);
Tensor log_softmax(const Tensor& x, int axis = -1);

// ---- Reductions ----

/// The axes to reduce: one, a list, or by default all of them.
class Axes {
 public:
  Axes() = default;
  Axes(int axis) : list_(std::vector<int>{axis}) {}                    // NOLINT(*-explicit-*)
  Axes(std::initializer_list<int> axes) : list_(std::vector(axes)) {}  // NOLINT(*-explicit-*)
  /// An empty vector reduces nothing.
  Axes(std::vector<int> axes) : list_(std::move(axes)) {}  // NOLINT(*-explicit-*)

  /// Empty when all axes are meant.
  const std::optional<std::vector<int>>& list() const { return list_; }

 private:
  std::optional<std::vector<int>> list_;
};

/// Bool and uint8 are summed and multiplied in int32.
Tensor sum(const Tensor& x, const Axes& axes = {}, bool keep_dims = false);
Tensor prod(const Tensor& x, const Axes& axes = {}, bool keep_dims = false);
Tensor mean(const Tensor& x, const Axes& axes = {}, bool keep_dims = false);
/// The mean squared distance from the mean.
Tensor variance(const Tensor& x, const Axes& axes = {}, bool keep_dims = false);
/// NaN wins. Tied elements share the gradient. Reducing an empty axis throws.
Tensor max(const Tensor& x, const Axes& axes = {}, bool keep_dims = false);
Tensor min(const Tensor& x, const Axes& axes = {}, bool keep_dims = false);
Tensor any(const Tensor& x, const Axes& axes = {}, bool keep_dims = false);
Tensor all(const Tensor& x, const Axes& axes = {}, bool keep_dims = false);
Tensor logsumexp(const Tensor& x, const Axes& axes = {}, bool keep_dims = false);
/// The int32 position of the first largest element, or of the first NaN.
Tensor argmax(const Tensor& x, int axis = -1, bool keep_dims = false);
Tensor argmin(const Tensor& x, int axis = -1, bool keep_dims = false);

// ---- Products ----

/// [..., m, k] times [..., k, n], with the leading axes broadcast. A vector operand is a row on
/// the left and a column on the right. Integers under 32 bits give int32.
Tensor matmul(const Tensor& a, const Tensor& b);

// ---- Layout ----

/// One size may be -1, and is then inferred.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Axis i of the result is axis `order[i]` of `x`. By default the axes are reversed.
Tensor transpose(const Tensor& x, const std::vector<int>& order = {});
Tensor broadcast_to(const Tensor& x, const Shape& shape);
Tensor expand_dims(const Tensor& x, int axis);
Tensor squeeze(const Tensor& x, int axis);

/// Python's `start:stop:step`. `Slice{}` takes the whole axis.
struct Slice {
  std::optional<std::int64_t> start{};
  std::optional<std::int64_t> stop{};
  std::int64_t step = 1;
};
/// One Slice for each leading axis. The remaining axes are taken whole.
Tensor slice(const Tensor& x, const std::vector<Slice>& slices);
/// Adds zeros: one (before, after) pair for every axis.
Tensor pad(const Tensor& x, const std::vector<std::pair<std::int64_t, std::int64_t>>& widths);
Tensor concatenate(const Tensors& parts, int axis = 0);
Tensor stack(const Tensors& parts, int axis = 0);
/// `count` equal parts.
Tensors split(const Tensor& x, std::int64_t count, int axis = 0);

// ---- Indexing ----
//
// Indices are integers, and negative ones count from the end. One that is out of range throws
// InputError: on the CPU at once, and on a GPU at the next read or `synchronize`.

/// NumPy's `take`: `axis` of `x` is replaced by the axes of `indices`.
Tensor gather(const Tensor& x, const Tensor& indices, int axis = 0);
/// `indices` has the rank of `x`; the other axes broadcast.
Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis);
/// `x` with `updates` added at the places that `gather(x, indices, axis)` reads. `updates`
/// broadcasts to that shape. Repeated indices all count, in a fixed order on every device.
Tensor scatter_add(const Tensor& x, const Tensor& indices, const Tensor& updates, int axis = 0);

}  // namespace surefit
