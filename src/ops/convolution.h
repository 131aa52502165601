#pragma once

// A convolution ties three tensors together: x, the kernel and y. Its three operations each give
// one of them from the other two, so the gradients of each are the other two.

#include "ops/windows.h"

namespace surefit {

struct Convolution {
  enum class ConvKind : std::uint8_t { Output, InputGradient, KernelGradient };

  Sliding sliding;
  std::int64_t groups = 1;
  ConvKind kind = ConvKind::Output;
  Shape input;             ///< [batch, spatial..., channels]
  Shape kernel;            ///< [taps..., channels / groups, filters]
  std::int64_t parts = 1;  ///< Only for kWinogradConv.

  Shape output() const { return joined({{input[0]}, sliding.count, {kernel.back()}}); }
  /// The shape of what `kind` names.
  Shape result() const;
  std::int64_t group_channels() const { return input.back() / groups; }
  std::int64_t group_filters() const { return kernel.back() / groups; }

  void list(AttrWriter& write) const;
};

/// In these, the operands are two of (x, kernel, y) in that order.

/// As matrix products over views, so that no buffer ever holds the windows.
Tensor expand_convolution(const Convolution& convolution, const Tensor& first,
                          const Tensor& second);

/// As a plain matmul if it `has_one_tap`, around kDepthwiseConv if it `fits_depthwise_kernel`, and
/// otherwise around kLibraryConv. None of them widens 16-bit operands.
Tensor convolution_for_library(Convolution convolution, Tensor first, Tensor second);

/// Whether each window is one place of the input.
bool has_one_tap(const Convolution& c);
bool fits_depthwise_kernel(const Convolution& c);

/// These have a Convolution as their attributes.
extern const OpDef kConv;
/// A call of a vendor's library. It has two spatial axes, pads both ends alike, and keeps its
/// kernel as [filters, taps..., channels / groups].
extern const OpDef kLibraryConv;
/// It has two spatial axes. It gives the kernel's gradient as float32 [parts, taps * channels],
/// where each part is the sum over some of the batch's rows of windows.
extern const OpDef kDepthwiseConv;

/// It does not depend on the batch, which replicas may split.
std::int64_t depthwise_parts(const Convolution& c);
std::int64_t rows_of_a_part(const Convolution& c);

}  // namespace surefit
