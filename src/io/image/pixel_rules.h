#pragma once

namespace surefit {

/// How images with alpha, with 16 bits or of another size become a set's 8-bit pixels. A model
/// keeps the rules that it was trained by.
struct PixelRules {
  /// How many bits the training set's 16-bit images use, from 8 to 16. If it is 0, each image is
  /// read by those that it uses itself.
  int bits = 0;
  /// Whether to drop alpha and the lower byte whatever they hold, as version 1 of the Encoding
  /// does.
  bool truncates = false;
  /// Whether an image of other proportions loses its ends, and is not stretched.
  bool crop_to_aspect_ratio = false;
  /// Whether images are resized by Pillow's BICUBIC filter, and not by its BILINEAR.
  bool bicubic = false;

  bool operator==(const PixelRules&) const = default;
};

}  // namespace surefit
