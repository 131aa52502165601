#pragma once

// JPEG, PNG, WebP, BMP and GIF, told by their contents. Errors do not name the file: the caller
// knows it.

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "io/image/pixel_rules.h"

namespace surefit {

constexpr std::int64_t kMaxImageSide = 65535;
constexpr std::int64_t kMaxImagePixels = std::int64_t{1} << 28;
constexpr std::uint64_t kMaxImageFileBytes = std::uint64_t{1} << 30;

/// The shape of an image that is stored row by row, without padding. Two channels are grey and
/// alpha.
struct ImageShape {
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::int64_t channels = 0;

  std::size_t bytes() const { return static_cast<std::size_t>(height * width * channels); }
  bool operator==(const ImageShape&) const = default;
};

struct ImageHeader {
  ImageShape shape;  ///< Upright, with 1, 3 or 4 channels.
  bool sixteen_bit = false;
};

/// How much of a file `image_format` needs.
constexpr std::size_t kImageSignatureBytes = 18;

/// A format's name, such as "JPEG" or "WebP", even if it is one that is not read. Or nothing.
std::string_view image_format(std::string_view bytes);

/// Throws if the sizes are beyond the limits.
void check_image_size(std::int64_t height, std::int64_t width);

ImageHeader read_image_header(std::string_view bytes);

/// Whether a file that starts with these `kImageDepthBytes` has 16 bits for each value.
constexpr std::size_t kImageDepthBytes = 25;
bool starts_as_sixteen_bit(std::string_view bytes);

/// The bits that a 16-bit image's largest value needs: 8, 10, 12, 14 or 16. 0 for any other image.
int bits_in_use(std::string_view bytes);

/// Writes the image upright, resized to `shape`, which has 1, 3 or 4 channels.
void decode_image(std::string_view bytes, const ImageShape& shape, std::uint8_t* to,
                  const PixelRules& rules = {});

/// The same for pixels that are decoded already, and are in the shape `own`.
void fit_image(const std::uint8_t* pixels, const ImageShape& own, const ImageShape& shape,
               std::uint8_t* to, const PixelRules& rules = {});

}  // namespace surefit
