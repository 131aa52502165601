#pragma once

// What is done to decoded pixels. `from` is in `shape`, and never overlaps `to`.

#include <cstdint>

#include "io/image/image.h"

namespace surefit {

/// To 1, 3 or 4 channels. Grey is ITU-R 601's luma, and alpha is added as 255. To lose its alpha,
/// the picture is laid on white, or on black if it is itself nearly white.
void convert_channels(const std::uint8_t* from, const ImageShape& shape, std::int64_t channels,
                      const PixelRules& rules, std::uint8_t* to);

/// The bits that the largest value but for alpha needs: 8, 10, 12, 14 or 16.
int bits_needed(const std::uint16_t* from, const ImageShape& shape);

/// The upper 8 of the bits that `rules` say. An image that this would leave black, or would clip in
/// more than a tenth of its values, is of another depth than the set, and is read by its own.
void reduce_depth(const std::uint16_t* from, const ImageShape& shape, const PixelRules& rules,
                  std::uint8_t* to);

/// `shape` with its sides swapped if the EXIF orientation turns the image by a quarter.
ImageShape turned(const ImageShape& shape, int orientation);
void turn_upright(const std::uint8_t* from, const ImageShape& shape, int orientation,
                  std::uint8_t* to);

/// How much of the pixels, from the top left, is picture. An image that was shrunk as it was
/// decoded may end within its last row and column.
struct Extent {
  double height, width;
};

/// A triangle filter, widened when shrinking so that every pixel counts: Pillow's BILINEAR.
void resize(const std::uint8_t* from, const ImageShape& shape, Extent extent,
            const ImageShape& target, std::uint8_t* to);

}  // namespace surefit
