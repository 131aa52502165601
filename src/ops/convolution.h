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
  Shape input;   ///< [batch, spatial..., channels]
  Shape kernel;  ///< [taps..., channels / groups, filters]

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

/// Around the native operation "library_conv". That has two spatial axes, pads both ends alike,
/// and keeps its kernel as [filters, taps..., channels / groups].
Tensor convolution_for_library(Convolution convolution, Tensor first, Tensor second);

/// Both have a Convolution as their attributes. The second is a call of a vendor's library.
extern const OpDef kConv, kLibraryConv;

}  // namespace surefit
