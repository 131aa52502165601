#pragma once

// The transforms of ops/winograd.h. Transformed values are a matrix for each of a tile's 16 points.

#include <cstdint>

#include "backend/cpu/routine.h"

namespace surefit::cpu {

/// Images [batch, height, width, channels], under tiles that are two places apart and are numbered
/// row by row. The first tile starts `above` and `before` an image's corner.
struct TiledImages {
  std::int64_t height, width, channels;
  std::int64_t tiles_down, tiles_across;
  std::int64_t above = 0, before = 0;
};

/// Element (point, row, column) is at `point * pitch + row * stride + column`.
struct PointMatrices {
  float* first;
  std::int64_t pitch, stride;
};

/// Those that take `tiles` and `channels` have a row for each tile and a column for each channel,
/// of which there are at least kPadding.
struct WinogradTransforms {
  void (*from_input)(const PointMatrices& to, const float* x, const TiledImages& images,
                     const Range& tiles, const Range& channels);
  void (*to_output)(float* y, const PointMatrices& from, const TiledImages& images,
                    const Range& tiles, const Range& channels);
  /// The transpose of `to_output`, for the kernel's gradient.
  void (*from_output)(const PointMatrices& to, const float* y, const TiledImages& images,
                      const Range& tiles, const Range& channels);
  /// From `count` elements of each of the nine taps, which are `count` apart. It is whole vectors.
  void (*from_taps)(float* points, std::int64_t pitch, const float* taps, std::int64_t count);
  /// Its transpose, for a matrix with a row for each channel. `taps` is as [9, rows, columns].
  void (*to_taps)(const PointMatrices& taps, const PointMatrices& from, std::int64_t rows,
                  std::int64_t columns);
};

WinogradTransforms winograd_transforms();

}  // namespace surefit::cpu
