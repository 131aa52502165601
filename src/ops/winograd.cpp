#include "ops/winograd.h"

#include "ir/dispatch.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

using ConvKind = Convolution::ConvKind;

Types kernel_types(const Types& /*inputs*/, const Attrs& attrs) {
  const auto& c = attrs.as<Convolution>();
  std::int64_t channels = c.kernel[2], filters = c.kernel[3];
  if (c.kind == ConvKind::InputGradient) std::swap(channels, filters);
  return {{{kWinogradPoints, channels, round_up(filters, kWinogradWidth)}, DType::Float32}};
}

Types conv_types(const Types& /*inputs*/, const Attrs& attrs) {
  const auto& c = attrs.as<Convolution>();
  return {{c.kind == ConvKind::Output ? c.output() : Shape{c.parts, element_count(c.kernel)},
           DType::Float32}};
}

/// The convolution of y that gives the input's gradient, with the kernel reversed and transposed.
Convolution backwards(const Convolution& c) {
  Convolution back{
      .sliding = c.sliding, .input = c.output(), .kernel = {3, 3, c.kernel[3], c.kernel[2]}};
  back.sliding.count = spatial_sizes(c.input);
  for (std::int64_t& before : back.sliding.before) before = 2 - before;
  return back;
}

}  // namespace

constexpr OpDef kWinogradKernel{"winograd_kernel", OpKind::Native, kernel_types, no_gradient};
constexpr OpDef kWinogradConv{"winograd_conv", OpKind::Native, conv_types, no_gradient};

bool fits_winograd(const Convolution& c) {
  const Sliding& s = c.sliding;
  return c.groups == 1 && s.taps == Ints{3, 3} && s.strides == Ints{1, 1} &&
         s.dilations == Ints{1, 1} && std::min(c.kernel[2], c.kernel[3]) >= kWinogradWidth;
}

std::int64_t winograd_tiles(const Convolution& c) {
  const Shape images = c.kind == ConvKind::InputGradient ? c.input : c.output();
  return images[0] * ceil_div(images[1], 2) * ceil_div(images[2], 2);
}

Tensor winograd_convolution(Convolution c, const Tensor& first, const Tensor& second,
                            std::int64_t parts) {
  if (c.kind == ConvKind::Output)
    return invoke(kWinogradConv, {first, invoke(kWinogradKernel, {second}, c)}, c);
  if (c.kind == ConvKind::InputGradient)
    return invoke(kWinogradConv, {second, invoke(kWinogradKernel, {first}, c)}, backwards(c));
  c.parts = parts;
  const Tensor sums = invoke(kWinogradConv, {first, second}, c);
  return reshape(parts > 1 ? sum(sums, 0) : sums, c.kernel);
}

}  // namespace surefit
