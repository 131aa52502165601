#include <algorithm>
#include <functional>
#include <limits>

#include "core/dtypes.h"
#include "core/errors.h"
#include "ops/dispatch.h"
#include "ops/layout.h"
#include "ops/promotion.h"
#include "ops/windows.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

// A window of up to this many taps is one element-wise kernel, each tap a view of the input.
constexpr std::int64_t kFewTaps = 16;

/// Whether the windows lie edge to edge, so that a reshape finds them.
bool tiles(const Sliding& sliding) { return sliding.taps == sliding.strides; }

/// [batch, count, taps, count, taps, ..., channels]; with `of_taps` or `of_counts` false, 1 there.
Shape tiled_shape(const Sliding& sliding, std::int64_t batch, std::int64_t channels, bool of_counts,
                  bool of_taps) {
  Shape shape{batch};
  for (std::size_t axis = 0; axis < sliding.rank(); ++axis) {
    shape.insert(shape.end(),
                 {of_counts ? sliding.count[axis] : 1, of_taps ? sliding.taps[axis] : 1});
  }
  shape.push_back(channels);
  return shape;
}

Tensor frame_of(const Tensor& x, const Sliding& sliding) {
  return framed(x, sliding.before, sliding.spans());
}

/// bool [1, spans..., 1]: which places of the frame are not padding. Undefined if all.
Tensor real_places(const Tensor& x, const Sliding& sliding) {
  const Ints sizes = spatial_sizes(x.shape());
  const Ints spans = sliding.spans();
  if (std::equal(spans.begin(), spans.end(), sizes.begin(), std::less_equal())) return {};
  return frame_of(ones(joined({{1}, sizes, {1}}), DType::Bool, x.device()), sliding);
}

/// The largest element of each window, and the number of its tap.
Tensors expand_max_pool(const Tensors& inputs, const Attrs& attrs) {
  const Sliding sliding = Sliding::from_options(attrs.options);
  const std::int64_t taps = element_count(sliding.taps);
  Tensor frame = frame_of(inputs[0], sliding);
  if (const Tensor real = real_places(inputs[0], sliding); real.defined()) {
    frame = where(real, frame, -std::numeric_limits<double>::infinity());
  }
  if (taps > kFewTaps) {
    const Tensor windows = reshape(windows_of(frame, sliding), {-1, taps, frame.dim(-1)});
    return {reshape(max(windows, 1), attrs.shape),
            reshape(cast(argmax(windows, 1), attrs.dtype), attrs.shape)};
  }
  Tensor largest = tap_of(frame, sliding, 0);
  Tensor chosen = zeros(attrs.shape, attrs.dtype);
  for (std::int64_t tap = 1; tap < taps; ++tap) {
    const Tensor next = tap_of(frame, sliding, tap);
    chosen = where(next > largest, tap, chosen);
    largest = maximum(largest, next);
  }
  return {largest, chosen};
}

Tensors max_pool_gradient(const GradArgs& a) {
  const Sliding sliding = Sliding::from_options(a.attrs.options);
  const std::int64_t taps = element_count(sliding.taps);
  const Shape& shape = a.input().shape();
  const Tensor& chosen = a.outputs[1];
  Tensor frame;
  if (tiles(sliding)) {
    const Shape each = tiled_shape(sliding, shape[0], shape.back(), true, false);
    const Tensor numbers = reshape(arange(taps, DType::Int32, chosen.device()),
                                   tiled_shape(sliding, 1, 1, false, true));
    frame = reshape(where(equal(reshape(chosen, each), numbers), reshape(a.upstream(), each), 0),
                    joined({{shape[0]}, sliding.spans(), {shape.back()}}));
  } else {
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      const Tensor part = at_tap(where(equal(chosen, tap), a.upstream(), 0), sliding, tap);
      frame = tap == 0 ? part : frame + part;
    }
  }
  return {unframed(frame, sliding.before, spatial_sizes(shape))};
}

SUREFIT_OP(
    kMaxPool, .name = "max_pool", .kind = OpKind::Composite,
    .infer =
        [](const Types& inputs, const Attrs& attrs) {
          return Types{{attrs.shape, inputs[0].dtype}, {attrs.shape, attrs.dtype}};
        },
    .gradient = max_pool_gradient, .expand = expand_max_pool);

Tensor window_maxima(const Tensor& x, const Sliding& sliding) {
  return invoke(kMaxPool, {x},
                {.shape = joined({{x.dim(0)}, sliding.count, {x.dim(-1)}}),
                 .options = sliding.to_options(),
                 .dtype = element_count(sliding.taps) <= 256 ? DType::UInt8 : DType::Int32});
}

Tensor window_sums(const Tensor& x, const Sliding& sliding) {
  const Tensor frame = frame_of(x, sliding);
  if (tiles(sliding)) {
    std::vector<int> within(sliding.rank());
    for (int axis = 0; axis < x.rank() - 2; ++axis) within[axis] = 2 * axis + 2;
    return sum(reshape(frame, tiled_shape(sliding, x.dim(0), x.dim(-1), true, true)), within);
  }
  Tensor total = tap_of(frame, sliding, 0);
  for (std::int64_t tap = 1; tap < element_count(sliding.taps); ++tap)
    total = total + tap_of(frame, sliding, tap);
  return total;
}

/// Windows that overlap cost a term for each tap, so large ones go one axis at a time. From the
/// last axis first, which finds the same first maximum.
Tensor pool(Tensor x, const Sliding& sliding, Tensor (*combine)(const Tensor&, const Sliding&)) {
  if (tiles(sliding) || element_count(sliding.taps) <= kFewTaps) return combine(x, sliding);
  const Ints ones(sliding.rank(), 1);
  for (std::size_t axis = sliding.rank(); axis-- > 0;) {
    Sliding along{ones, ones, ones, Ints(sliding.rank(), 0), spatial_sizes(x.shape())};
    for (const auto list : {&Sliding::taps, &Sliding::strides, &Sliding::before, &Sliding::count})
      (along.*list)[axis] = (sliding.*list)[axis];
    x = combine(x, along);
  }
  return x;
}

Sliding sliding_for(std::string_view operation, const Tensor& x, const Shape& window,
                    const PoolOptions& options) {
  if (options.padding == Padding::Causal) fail("{}: the padding must be Valid or Same", operation);
  return Sliding::over(operation, x.shape(), window,
                       options.strides.empty() ? window : options.strides, {1}, options.padding);
}

}  // namespace

Tensor max_pool(const Tensor& x, const Shape& window, const PoolOptions& options) {
  return pool(as_floating(x), sliding_for("max_pool", x, window, options), window_maxima);
}

Tensor average_pool(const Tensor& x, const Shape& window, const PoolOptions& options) {
  const Sliding sliding = sliding_for("average_pool", x, window, options);
  const DType dtype = floating_dtype({x});
  const Tensor totals = pool(cast(x, held_as(dtype)), sliding, window_sums);
  if (!real_places(x, sliding).defined()) return cast(totals / element_count(sliding.taps), dtype);
  const Shape image = joined({{1}, spatial_sizes(x.shape()), {1}});
  return cast(totals / pool(ones(image, totals.dtype(), x.device()), sliding, window_sums), dtype);
}

}  // namespace surefit
