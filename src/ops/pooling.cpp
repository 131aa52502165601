#include <algorithm>
#include <functional>
#include <limits>

#include "core/dtypes.h"
#include "core/errors.h"
#include "ir/dispatch.h"
#include "ops/layout.h"
#include "ops/promotion.h"
#include "ops/records.h"
#include "ops/whole.h"
#include "ops/windows.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

// A window of up to this many taps is one element-wise kernel, each tap a view of the input.
constexpr std::int64_t kFewTaps = 16;

/// Whether the windows lie edge to edge, so that a reshape finds them.
bool tiles(const Sliding& sliding) { return sliding.taps == sliding.strides; }

/// [batch, outer, inner, outer, inner, ..., channels].
Shape interleaved(std::int64_t batch, const Ints& outer, const Ints& inner, std::int64_t channels) {
  Shape shape{batch};
  for (std::size_t axis = 0; axis < outer.size(); ++axis)
    shape.insert(shape.end(), {outer[axis], inner[axis]});
  shape.push_back(channels);
  return shape;
}

Tensor pad_for_windows(const Tensor& x, const Sliding& sliding) {
  return pad_or_crop(x, sliding.before, sliding.spans());
}

/// bool [1, spans..., 1]: which positions of the padded input are not padding. Undefined if all.
Tensor real_places(const Tensor& x, const Sliding& sliding) {
  const Ints sizes = spatial_sizes(x.shape());
  const Ints spans = sliding.spans();
  if (std::equal(spans.begin(), spans.end(), sizes.begin(), std::less_equal())) return {};
  return pad_for_windows(ones(joined({{1}, sizes, {1}}), DType::Bool, x.device()), sliding);
}

/// The largest element of each window, and the number of its tap.
/// Of the second result, which says which tap of each window had the maximum.
DType tap_dtype(const Sliding& sliding) {
  return element_count(sliding.taps) <= 256 ? DType::UInt8 : DType::Int32;
}

Tensors expand_max_pool(const Tensors& inputs, const Attrs& attrs) {
  const Sliding& sliding = attrs.as<WindowAttrs>().sliding;
  const Shape& shape = attrs.as<WindowAttrs>().shape;
  const std::int64_t taps = element_count(sliding.taps);
  Tensor padded_input = pad_for_windows(inputs[0], sliding);
  if (const Tensor real = real_places(inputs[0], sliding); real.defined()) {
    padded_input = where(real, padded_input, -std::numeric_limits<double>::infinity());
  }
  if (taps > kFewTaps) {
    const Tensor windows =
        reshape(im2col_view(padded_input, sliding), {-1, taps, padded_input.dim(-1)});
    return {reshape(max(windows, 1), shape),
            reshape(cast(argmax(windows, 1), tap_dtype(sliding)), shape)};
  }
  Tensor largest = tap_of(padded_input, sliding, 0);
  Tensor chosen = zeros(shape, tap_dtype(sliding));
  for (std::int64_t tap = 1; tap < taps; ++tap) {
    const Tensor next = tap_of(padded_input, sliding, tap);
    chosen = where(next > largest, tap, chosen);
    largest = maximum(largest, next);
  }
  return {largest, chosen};
}

/// int32 [1, sizes..., 1]: the number of each tap of a window, and -1 past its end.
Tensor tap_numbers(const Ints& taps, const Ints& sizes, Device device) {
  const Shape shape = joined({{1}, taps, {1}});
  const Tensor numbers = reshape(arange(element_count(taps), DType::Int32, device), shape);
  return sizes == taps ? numbers : pad_or_crop(numbers + 1, Ints(taps.size(), 0), sizes) - 1;
}

/// Place `q * stride + phase` of the padded input is tap `round * stride + phase` of window `q -
/// round`. So it has a term for each round, and with windows that do not overlap there is one.
Tensors max_pool_gradient(const GradArgs& a) {
  Sliding sliding = a.attrs.as<WindowAttrs>().sliding;
  const Shape& shape = a.input().shape();
  const Ints ones(sliding.rank(), 1);
  Sliding back{.strides = ones, .dilations = ones};  // Its taps are the rounds, from the last.
  Ints reached;
  Ints covered;
  for (std::size_t axis = 0; axis < sliding.rank(); ++axis) {
    std::int64_t& stride = sliding.strides[axis];
    if (sliding.count[axis] == 1) stride = sliding.taps[axis];
    const std::int64_t rounds = ceil_div(sliding.taps[axis], stride);
    back.taps.push_back(rounds);
    back.before.push_back(rounds - 1);
    back.count.push_back(sliding.count[axis] + rounds - 1);
    reached.push_back(rounds * stride);
    covered.push_back(back.count.back() * stride);
  }
  const Tensor chosen = pad_for_windows(cast(a.outputs[1], DType::Int32), back);
  const Tensor upstream = pad_for_windows(a.upstream(), back);
  const Tensor numbers = tap_numbers(sliding.taps, reached, chosen.device());
  const Sliding by_round{back.taps, ones, sliding.strides, {}, sliding.strides};
  const Shape windows = interleaved(shape[0], back.count, ones, shape.back());
  const Shape phases = interleaved(1, ones, sliding.strides, 1);
  const std::int64_t rounds = element_count(back.taps);
  Tensor padded_input;
  for (std::int64_t round = 0; round < rounds; ++round) {
    const auto earlier = [&](const Tensor& x) {
      return reshape(tap_of(x, back, rounds - 1 - round), windows);
    };
    const Tensor part =
        where(equal(earlier(chosen), reshape(tap_of(numbers, by_round, round), phases)),
              earlier(upstream), 0);
    padded_input = round == 0 ? part : padded_input + part;
  }
  return {unpad(reshape(padded_input, joined({{shape[0]}, covered, {shape.back()}})),
                sliding.before, spatial_sizes(shape))};
}

}  // namespace

SUREFIT_OP(
    kMaxPool, .name = "max_pool", .kind = OpKind::Composite,
    .infer =
        [](const Types& inputs, const Attrs& attrs) {
          const auto& [sliding, shape] = attrs.as<WindowAttrs>();
          return Types{{shape, inputs[0].dtype}, {shape, tap_dtype(sliding)}};
        },
    .gradient = max_pool_gradient, .expand = expand_max_pool);

namespace {

Tensor window_maxima(const Tensor& x, const Sliding& sliding) {
  return invoke(kMaxPool, {x},
                WindowAttrs{sliding, joined({{x.dim(0)}, sliding.count, {x.dim(-1)}})});
}

Tensor window_sums(const Tensor& x, const Sliding& sliding) {
  const Tensor padded_input = pad_for_windows(x, sliding);
  if (tiles(sliding)) {
    std::vector<int> within(sliding.rank());
    for (int axis = 0; axis < x.rank() - 2; ++axis) within[axis] = 2 * axis + 2;
    return sum(reshape(padded_input, interleaved(x.dim(0), sliding.count, sliding.taps, x.dim(-1))),
               within);
  }
  Tensor total = tap_of(padded_input, sliding, 0);
  for (std::int64_t tap = 1; tap < element_count(sliding.taps); ++tap)
    total = total + tap_of(padded_input, sliding, tap);
  return total;
}

/// Windows that overlap cost a term for each tap, so large ones go one axis at a time. From the
/// last axis first, which finds the same first maximum.
Tensor pool(Tensor x, const Sliding& sliding, Tensor (*combine)(const Tensor&, const Sliding&)) {
  if (tiles(sliding) || element_count(sliding.taps) <= kFewTaps || stays_whole(x))
    return combine(x, sliding);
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
  if (stays_whole(x)) {
    const TensorType result{joined({{x.dim(0)}, sliding.count, {x.dim(-1)}}), dtype};
    return invoke(kWhole, {cast(x, dtype)},
                  WholeAttrs{WholeAttrs::Operation::AveragePool, result, 0, 0, sliding});
  }
  const Tensor totals = pool(cast(x, held_as(dtype)), sliding, window_sums);
  if (!real_places(x, sliding).defined()) return cast(totals / element_count(sliding.taps), dtype);
  const Shape image = joined({{1}, spatial_sizes(x.shape()), {1}});
  return cast(totals / pool(ones(image, totals.dtype(), x.device()), sliding, window_sums), dtype);
}

}  // namespace surefit
