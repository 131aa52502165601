// Convolutions around the native operations of a back end.

#include <algorithm>
#include <bit>
#include <utility>

#include "ir/dispatch.h"
#include "ops/convolution.h"
#include "ops/layout.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

using ConvKind = Convolution::ConvKind;

Types library_conv_types(const Types& inputs, const Attrs& attrs) {
  const auto& c = attrs.as<Convolution>();
  const std::int64_t filters = c.kernel.back();
  return {{c.kind == ConvKind::KernelGradient ? Shape{filters, element_count(c.kernel) / filters}
                                              : c.result(),
           inputs[0].dtype}};
}

Types depthwise_conv_types(const Types& inputs, const Attrs& attrs) {
  const auto& c = attrs.as<Convolution>();
  if (c.kind != ConvKind::KernelGradient) return {{c.result(), inputs[0].dtype}};
  return {{{depthwise_parts(c), element_count(c.kernel)}, DType::Float32}};
}

}  // namespace

constexpr OpDef kLibraryConv{.name = "library_conv",
                             .kind = OpKind::Native,
                             .infer = library_conv_types,
                             .gradient = no_gradient,
                             .takes_narrow = true};

constexpr OpDef kDepthwiseConv{.name = "depthwise_conv",
                               .kind = OpKind::Native,
                               .infer = depthwise_conv_types,
                               .gradient = no_gradient,
                               .takes_narrow = true};

namespace {

/// Whether padding both ends by `before` gives the windows that are wanted.
bool pads_evenly(const Convolution& c) {
  const Sliding& sliding = c.sliding;
  for (std::size_t axis = 0; axis < sliding.rank(); ++axis) {
    const std::int64_t spare = c.input[axis + 1] + 2 * sliding.before[axis] - sliding.spans()[axis];
    if (spare < 0 || spare >= sliding.strides[axis]) return false;
  }
  return true;
}

Convolution with_two_axes(Convolution c) {
  for (Ints* sizes :
       {&c.sliding.taps, &c.sliding.strides, &c.sliding.dilations, &c.sliding.count, &c.kernel})
    sizes->insert(sizes->begin(), 1);
  c.sliding.before.insert(c.sliding.before.begin(), 0);
  c.input.insert(c.input.begin() + 1, 1);
  return c;
}

Tensor as_matmul(const Convolution& c, const Tensor& first, const Tensor& second) {
  const auto matrix = [](const Tensor& x) { return reshape(x, {-1, x.dim(-1)}); };
  const Sliding& s = c.sliding;
  if (c.kind == ConvKind::InputGradient) {
    const Tensor gradient = reshape(matmul(matrix(second), transpose(matrix(first))),
                                    joined({{c.input[0]}, s.count, {c.input.back()}}));
    return spread(gradient, c.input, Ints(c.input.size(), 0), joined({{1}, s.strides, {1}}));
  }
  const Tensor x = matrix(tap_of(first, s, 0));
  return reshape(matmul(c.kind == ConvKind::Output ? x : transpose(x), matrix(second)), c.result());
}

Tensor as_depthwise(const Convolution& c, const Tensor& first, const Tensor& second) {
  Tensor result =
      invoke(kDepthwiseConv, {first, second}, c.sliding.rank() == 1 ? with_two_axes(c) : c);
  if (c.kind == ConvKind::KernelGradient) result = cast(sum(result, 0), first.dtype());
  return reshape(result, c.result());
}

/// A library pads an image's few channels with zeros, and then multiplies mostly those. So the taps
/// of a window's row become channels, of a convolution that is one tap wide.
Tensor with_rows_as_channels(const Convolution& c, const Tensor& x, Tensor second) {
  const Sliding& s = c.sliding;
  // Whole vectors of four make the copy quick.
  const std::int64_t taps = round_up(s.taps[1], 4);
  const Sliding across{
      {1, taps}, {1, s.strides[1]}, {1, s.dilations[1]}, {0, 0}, {s.spans()[0], s.count[1]}};
  const Tensor four = pad(x, {{0, 0}, {0, 0}, {0, 0}, {0, 4 - c.input[3]}});
  const Tensor rows = where(reshape(arange(taps), {-1, 1}) < s.taps[1],
                            im2col_view(pad_or_crop(four, s.before, across.spans()), across), 0);
  const Convolution down{
      .sliding = {{s.taps[0], 1}, {s.strides[0], 1}, {s.dilations[0], 1}, {0, 0}, s.count},
      .kind = c.kind,
      .input = {c.input[0], s.spans()[0], s.count[1], 4 * taps},
      .kernel = {s.taps[0], 1, 4 * taps, c.kernel[3]}};
  if (c.kind == ConvKind::Output) {
    second = pad(second, {{0, 0}, {0, taps - s.taps[1]}, {0, 4 - c.input[3]}, {0, 0}});
    second = reshape(second, down.kernel);
  }
  Tensor result = invoke(kConv, {reshape(rows, down.input), second}, down);
  if (c.kind == ConvKind::Output) return result;
  result = reshape(result, {s.taps[0], taps, 4, -1});
  return narrow(narrow(result, 1, 0, s.taps[1]), 2, 0, c.input[3]);
}

}  // namespace

bool has_one_tap(const Convolution& c) {
  const auto is_zero = [](std::int64_t padding) { return padding == 0; };
  return c.groups == 1 && element_count(c.sliding.taps) == 1 &&
         std::ranges::equal(c.sliding.spans(), spatial_sizes(c.input), std::less_equal()) &&
         std::ranges::all_of(c.sliding.before, is_zero);
}

bool fits_depthwise_kernel(const Convolution& c) {
  // A thread holds a row of a window in registers, and counts elements in an int.
  const Sliding& s = c.sliding;
  return c.groups > 1 && c.group_channels() == 1 && c.group_filters() == 1 && s.rank() <= 2 &&
         element_count(s.dilations) == 1 && std::ranges::max(s.taps) <= 9 &&
         std::ranges::max(s.strides) <= 4 && std::ranges::min(s.before) >= 0 &&
         std::max(element_count(c.input), element_count(c.output())) < (std::int64_t{1} << 28);
}

std::int64_t depthwise_parts(const Convolution& c) {
  // A block takes 32 or 64 channels of a part. This makes about two hundred blocks, or one hundred
  // of those that take all the registers. A power of two seldom cuts an image unevenly.
  const std::int64_t taps = element_count(c.sliding.taps);
  const std::int64_t channels = taps <= 9 ? 16384 : taps <= 32 ? 8192 : 4096;
  return static_cast<std::int64_t>(std::bit_floor(
      static_cast<std::uint64_t>(std::clamp<std::int64_t>(channels / c.groups, 1, 256))));
}

std::int64_t rows_of_a_part(const Convolution& c) {
  return ceil_div(c.input[0] * c.sliding.count[0], depthwise_parts(c));
}

Tensor convolution_for_library(Convolution convolution, Tensor first, Tensor second) {
  if (has_one_tap(convolution)) return as_matmul(convolution, first, second);
  if (fits_depthwise_kernel(convolution)) return as_depthwise(convolution, first, second);
  if (convolution.groups == 1 && convolution.sliding.rank() == 2 && convolution.input[3] <= 4 &&
      convolution.sliding.taps[1] > 2 && convolution.kind != ConvKind::InputGradient)
    return with_rows_as_channels(convolution, first, second);
  const Convolution given = convolution;
  Convolution& c = convolution;
  Ints added(c.sliding.rank(), 0);
  if (!pads_evenly(c)) {
    std::swap(added, c.sliding.before);
    c.input = joined({{c.input[0]}, c.sliding.spans(), {c.input.back()}});
    if (c.kind != ConvKind::InputGradient) first = pad_or_crop(first, added, c.sliding.spans());
  }
  const Shape padded_input = c.input;
  if (c.sliding.rank() == 1) c = with_two_axes(c);
  const auto filters_first = [&](const Tensor& kernel) {
    return transpose(reshape(kernel, {-1, c.kernel.back()}));
  };

  if (c.kind == ConvKind::Output)
    return reshape(invoke(kLibraryConv, {first, filters_first(second)}, c), given.output());
  if (c.kind == ConvKind::InputGradient) {
    const Tensor gradient = invoke(kLibraryConv, {filters_first(first), second}, c);
    return unpad(reshape(gradient, padded_input), added, spatial_sizes(given.input));
  }
  return reshape(transpose(invoke(kLibraryConv, {first, second}, c)), given.kernel);
}

}  // namespace surefit
