#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "io/image/image.h"

namespace surefit {

/// One image whose header has been read and held against the limits. Of an animation, the first
/// frame.
class ImageDecoder {
 public:
  virtual ~ImageDecoder() = default;

  /// Asks for sides that are up to `most` times shorter, where that is quicker to decode, and
  /// returns the factor granted. `shape` changes to match, rounded up.
  virtual int shrink(std::int64_t /*most*/) { return 1; }
  /// Asks for the luma alone, where the file holds it. `shape` changes to match.
  virtual void drop_colour() {}
  /// Asks for libjpeg's quicker transform, whose pixels may be off by a few levels.
  virtual void use_fast_transform() {}
  /// Writes the pixels in `shape`, and checks the rest of the file. If the image is `sixteen_bit`,
  /// each value takes two bytes, in this machine's order.
  virtual void decode(std::uint8_t* to) = 0;

  ImageShape shape;     ///< As stored.
  int orientation = 1;  ///< EXIF's, from 1 to 8.
  bool sixteen_bit = false;
};

/// `bytes` must outlive the decoder.
std::unique_ptr<ImageDecoder> open_image(std::string_view bytes);
std::unique_ptr<ImageDecoder> open_bmp(std::string_view bytes);
std::unique_ptr<ImageDecoder> open_gif(std::string_view bytes);
std::unique_ptr<ImageDecoder> open_jpeg(std::string_view bytes);
std::unique_ptr<ImageDecoder> open_png(std::string_view bytes);
std::unique_ptr<ImageDecoder> open_webp(std::string_view bytes);

/// Says what `bytes` hold in place of what was `expected`.
[[noreturn]] void refuse_image_format(std::string_view bytes, std::string_view expected);
/// Refuses a header that claims more pixels than a file of `file_bytes` could hold.
[[noreturn]] void refuse_image_size(const ImageShape& shape, std::size_t file_bytes);

/// The orientation in an EXIF block, from its byte-order mark on. Like an image viewer, this takes
/// a damaged block to say 1, upright.
int exif_orientation(std::string_view exif);

}  // namespace surefit
