#include "ops/convolution.h"

#include <algorithm>

#include "core/errors.h"
#include "ir/dispatch.h"
#include "ops/layout.h"
#include "ops/promotion.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

using ConvKind = Convolution::ConvKind;

Tensor convolve(Convolution convolution, ConvKind kind, const Tensor& first, const Tensor& second);

Tensors convolution_gradient(const GradArgs& a) {
  const Convolution c = a.attrs.as<Convolution>();
  // The upstream gradient stands in for the tensor that this operation gave.
  Tensors all = a.inputs;
  const std::size_t given = c.kind == ConvKind::InputGradient    ? 0
                            : c.kind == ConvKind::KernelGradient ? 1
                                                                 : 2;
  all.insert(all.begin() + static_cast<std::ptrdiff_t>(given), a.upstream());
  const auto of_operand = [&](std::size_t operand) {
    switch (operand < given ? operand : operand + 1) {
      case 0: return convolve(c, ConvKind::InputGradient, all[1], all[2]);
      case 1: return convolve(c, ConvKind::KernelGradient, all[0], all[2]);
      default: return convolve(c, ConvKind::Output, all[0], all[1]);
    }
  };
  return a.each([&] { return of_operand(0); }, [&] { return of_operand(1); });
}

}  // namespace

SUREFIT_OP(
    kConv, .name = "conv", .kind = OpKind::Composite,
    .infer =
        [](const Types& inputs, const Attrs& attrs) {
          return Types{{attrs.as<Convolution>().result(), inputs[0].dtype}};
        },
    .gradient = convolution_gradient,
    .expand =
        [](const Tensors& in, const Attrs& attrs) {
          return Tensors{expand_convolution(attrs.as<Convolution>(), in[0], in[1])};
        },
    .expand_for_library =
        [](const Tensors& in, const Attrs& attrs) {
          return Tensors{convolution_for_library(attrs.as<Convolution>(), in[0], in[1])};
        });

namespace {

Tensor convolve(Convolution convolution, ConvKind kind, const Tensor& first, const Tensor& second) {
  convolution.kind = kind;
  const DType dtype = floating_dtype({first, second});
  return invoke(kConv, {cast(first, dtype), cast(second, dtype)}, convolution);
}

/// The kernel's window, once it is known to suit `x`.
Ints window_of(std::string_view operation, const Tensor& x, const Tensor& kernel) {
  spatial_rank(operation, x.shape());
  if (kernel.rank() != x.rank()) {
    fail("{}: the kernel {} must have as many axes as the input {}", operation,
         to_string(kernel.shape()), to_string(x.shape()));
  }
  return {kernel.shape().begin(), kernel.shape().end() - 2};
}

void require_channels(std::string_view operation, const Tensor& x, const Tensor& kernel,
                      std::int64_t channels) {
  if (x.dim(-1) != channels) {
    fail("{}: the kernel {} is for {} channels, got {}", operation, to_string(kernel.shape()),
         channels, to_string(x.shape()));
  }
}

void require_one_group(std::string_view operation, const ConvolutionOptions& options) {
  if (options.groups != 1) fail("{}: groups must be 1, got {}", operation, options.groups);
}

Tensor forward(std::string_view operation, const Tensor& x, const Tensor& kernel,
               const ConvolutionOptions& options, std::int64_t groups) {
  const Sliding sliding = Sliding::over(operation, x.shape(), window_of(operation, x, kernel),
                                        options.strides, options.dilations, options.padding);
  return convolve(
      {.sliding = sliding, .groups = groups, .input = x.shape(), .kernel = kernel.shape()},
      ConvKind::Output, x, kernel);
}

}  // namespace

Shape Convolution::result() const {
  if (kind == ConvKind::Output) return output();
  return kind == ConvKind::InputGradient ? input : kernel;
}

void Convolution::list(AttrWriter& write) const {
  sliding.list(write);
  write("groups", groups);
  write("gives", kind);
  write("input", input);
  write("kernel", kernel);
  write("parts", parts);
}

Tensor conv(const Tensor& x, const Tensor& kernel, const ConvolutionOptions& options) {
  window_of("conv", x, kernel);
  if (options.groups < 1 || kernel.dim(-1) % options.groups != 0 ||
      options.groups > std::max<std::int64_t>(x.dim(-1), 1)) {
    fail("conv: groups must divide the {} channels and the {} filters, got {}", x.dim(-1),
         kernel.dim(-1), options.groups);
  }
  require_channels("conv", x, kernel, kernel.dim(-2) * options.groups);
  return forward("conv", x, kernel, options, options.groups);
}

Tensor depthwise_conv(const Tensor& x, const Tensor& kernel, const ConvolutionOptions& options) {
  const Ints window = window_of("depthwise_conv", x, kernel);
  require_channels("depthwise_conv", x, kernel, kernel.dim(-2));
  require_one_group("depthwise_conv", options);
  return forward("depthwise_conv", x,
                 reshape(kernel, joined({window, {1, kernel.dim(-2) * kernel.dim(-1)}})), options,
                 std::max<std::int64_t>(x.dim(-1), 1));
}

Tensor conv_transpose(const Tensor& x, const Tensor& kernel, const ConvolutionOptions& options,
                      const Shape& output_padding) {
  constexpr std::string_view kName = "conv_transpose";
  const Ints window = window_of(kName, x, kernel);
  require_channels(kName, x, kernel, kernel.dim(-1));
  require_one_group(kName, options);
  if (options.padding == Padding::Causal) fail("{}: the padding must be Valid or Same", kName);
  // The convolution that would take the result back to the size of `x`.
  Sliding sliding =
      Sliding::over(kName, x.shape(), window, options.strides, options.dilations, Padding::Same);
  sliding.count = spatial_sizes(x.shape());
  const Ints extra = output_padding.empty()
                         ? Ints()
                         : per_axis(kName, "output_padding", output_padding, sliding.rank(), 0);
  Ints sizes = sliding.spans();
  for (std::size_t axis = 0; axis < sliding.rank(); ++axis) {
    const std::int64_t reach = sliding.reach(axis);
    const std::int64_t surplus = sliding.strides[axis] - reach;
    std::int64_t growth = extra.empty() ? std::max<std::int64_t>(surplus, 0) : extra[axis];
    if (options.padding == Padding::Same)
      growth = extra.empty() ? surplus : extra[axis] - reach / 2 * 2;
    sizes[axis] += growth;
    sliding.before[axis] = std::max<std::int64_t>(-growth, 0) / 2;
  }
  return convolve({.sliding = sliding,
                   .input = joined({{x.dim(0)}, sizes, {kernel.dim(-2)}}),
                   .kernel = kernel.shape()},
                  ConvKind::InputGradient, kernel, x);
}

}  // namespace surefit
