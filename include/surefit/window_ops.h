#pragma once

// Convolution and pooling, with Keras's numerics. Inputs are [batch, spatial..., channels], with
// one to three spatial axes. A list of sizes has one entry for each of them, or one for all.

#include <cstdint>

#include "surefit/tensor.h"

namespace surefit {

enum class Padding {
  Valid,   ///< None.
  Same,    ///< Enough for ceil(size / stride) outputs; the odd cell goes at the end.
  Causal,  ///< The window less one at the start, so that no output sees a later input.
};

struct ConvolutionOptions {
  Shape strides{1};
  Padding padding = Padding::Valid;
  Shape dilations{1};
  std::int64_t groups = 1;  ///< `conv` only.
};

/// `kernel` is [window..., channels / groups, filters], and is not flipped.
Tensor conv(const Tensor& x, const Tensor& kernel, const ConvolutionOptions& options = {});

/// `kernel` is [window..., channels, multiplier]. Output channel c * multiplier + m comes from c.
Tensor depthwise_conv(const Tensor& x, const Tensor& kernel,
                      const ConvolutionOptions& options = {});

/// The gradient of `conv` with respect to its input. `kernel` is [window..., filters, channels].
/// An axis becomes size * stride long with Same, and max(dilated window - stride, 0) longer with
/// Valid, unless `output_padding` is given; it then means what it does in Keras.
Tensor conv_transpose(const Tensor& x, const Tensor& kernel, const ConvolutionOptions& options = {},
                      const Shape& output_padding = {});

struct PoolOptions {
  Shape strides{};  ///< By default the window.
  Padding padding = Padding::Valid;
};

/// The gradient goes to the first largest element of each window.
Tensor max_pool(const Tensor& x, const Shape& window, const PoolOptions& options = {});
/// Padding is left out of the count.
Tensor average_pool(const Tensor& x, const Shape& window, const PoolOptions& options = {});

}  // namespace surefit
