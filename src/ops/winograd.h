#pragma once

// Winograd's F(2 x 2, 3 x 3) computes a tile of 2 x 2 results from 4 x 4 inputs with 16 products
// for each channel and filter, where the windows have 36. Each result still depends on its own
// window alone. The only factors are 1, 1/2 and 1/4, so its error is a few roundings of the
// window's largest input times the largest tap.

#include "ops/convolution.h"

namespace surefit {

/// The products of a tile.
constexpr std::int64_t kWinogradPoints = 16;
/// The kernels take whole vectors of so many channels or filters, which may overlap.
constexpr std::int64_t kWinogradWidth = 16;

bool fits_winograd(const Convolution& c);
/// Of the tensor that it gives, or of y for the kernel's gradient.
std::int64_t winograd_tiles(const Convolution& c);

/// The operands are two of (x, kernel, y), in float32. The kernel's gradient is summed in `parts`.
Tensor winograd_convolution(Convolution c, const Tensor& first, const Tensor& second,
                            std::int64_t parts);

/// These have a Convolution as their attributes.
/// Transforms a kernel for the output, or for the input's gradient, in the back end's own layout.
extern const OpDef kWinogradKernel;
/// Gives the output from x and a transformed kernel. Or from x and y it gives the kernel's gradient
/// as [parts, taps * channels * filters], where each part is the sum over an equal share of tiles.
extern const OpDef kWinogradConv;

}  // namespace surefit
