#pragma once

// Layers that move values without changing them. None passes a mask on.

#include <cstdint>
#include <utility>
#include <vector>

#include "surefit/layers.h"

namespace surefit {

/// Gives each sample this shape. One size may be -1, and is then inferred.
struct Reshape : Layer {
  explicit Reshape(const Shape& target_shape, const LayerOptions& options = {});
};

/// Axis i + 1 of the output is axis `dims[i]` of the input. The batch axis, 0, stays first.
struct Permute : Layer {
  explicit Permute(const std::vector<int>& dims, const LayerOptions& options = {});
};

/// How many places are added or cut at the start of an axis, and how many at its end.
using Margins = std::pair<std::int64_t, std::int64_t>;

/// Pads the steps of [batch, steps, channels].
struct ZeroPadding1D : Layer {
  explicit ZeroPadding1D(std::int64_t padding = 1, const LayerOptions& options = {});
  explicit ZeroPadding1D(const Margins& steps, const LayerOptions& options = {});
};
/// Pads the height and the width of [batch, height, width, channels].
struct ZeroPadding2D : Layer {
  explicit ZeroPadding2D(std::int64_t padding = 1, const LayerOptions& options = {});
  ZeroPadding2D(const Margins& height, const Margins& width, const LayerOptions& options = {});
};
/// Cuts these many rows and columns off [batch, height, width, channels].
struct Cropping2D : Layer {
  explicit Cropping2D(std::int64_t cropping = 0, const LayerOptions& options = {});
  Cropping2D(const Margins& height, const Margins& width, const LayerOptions& options = {});
};

}  // namespace surefit
