#pragma once

// What is done to decoded pixels. `from` is in `shape`, and never overlaps `to`.

#include <cstdint>

#include "io/image/image.h"

namespace surefit {

/// Converts to 1, 3 or 4 channels. Grey is ITU-R 601's luma, and a new alpha channel is 255. To
/// remove alpha, the picture is laid on white, or on black if it is itself nearly white.
void convert_channels(const std::uint8_t* from, const ImageShape& shape, std::int64_t channels,
                      const PixelRules& rules, std::uint8_t* to);

/// The bits that the largest value needs, ignoring alpha: 8, 10, 12, 14 or 16.
int bits_needed(const std::uint16_t* from, const ImageShape& shape);

/// Converts to 8 bits by keeping the upper 8 of `rules.bits`. If that would leave the image black,
/// or clip over a tenth of its values, it has another depth than its data set, and its own depth is
/// used.
void reduce_depth(const std::uint16_t* from, const ImageShape& shape, const PixelRules& rules,
                  std::uint8_t* to);

/// `shape` with its sides swapped if the EXIF orientation turns the image by a quarter.
ImageShape turned(const ImageShape& shape, int orientation);
void turn_upright(const std::uint8_t* from, const ImageShape& shape, int orientation,
                  std::uint8_t* to);

/// The part of the pixel grid that is to be resized. An image that was shrunk while it was decoded
/// may end within its last row and column.
struct Extent {
  double height, width;
  double top = 0, left = 0;
};

/// Pillow's BILINEAR or BICUBIC: the filter is widened when shrinking, so that every pixel counts.
void resize(const std::uint8_t* from, const ImageShape& shape, Extent extent,
            const ImageShape& target, std::uint8_t* to, bool bicubic = false);

}  // namespace surefit
