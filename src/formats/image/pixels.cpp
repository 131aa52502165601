#include "formats/image/pixels.h"

#include <utility>

namespace surefit {

void convert_channels(const std::uint8_t* from, const ImageShape& shape, std::int64_t channels,
                      std::uint8_t* to) {
  const std::int64_t stored = shape.channels;
  const int step = stored >= 3 ? 1 : 0;  // Between red, green and blue.
  const bool has_alpha = stored % 2 == 0;
  for (const std::uint8_t* end = from + shape.bytes(); from != end;
       from += stored, to += channels) {
    const int red = from[0], green = from[step], blue = from[2 * step];
    if (channels == 1) {
      to[0] = (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16;
      continue;
    }
    to[0] = red;
    to[1] = green;
    to[2] = blue;
    if (channels == 4) to[3] = has_alpha ? from[stored - 1] : 255;
  }
}

ImageShape turned(const ImageShape& shape, int orientation) {
  return orientation <= 4 ? shape : ImageShape{shape.width, shape.height, shape.channels};
}

void turn_upright(const std::uint8_t* from, const ImageShape& shape, int orientation,
                  std::uint8_t* to) {
  // Where the upright image starts among the stored pixels, and its steps through them.
  const std::int64_t channels = shape.channels;
  std::int64_t start = 0, across = channels, down = shape.width * channels;
  if (orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8) {
    start += (shape.width - 1) * across;
    across = -across;
  }
  if (orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7) {
    start += (shape.height - 1) * down;
    down = -down;
  }
  if (orientation > 4) std::swap(across, down);

  const ImageShape upright = turned(shape, orientation);
  for (std::int64_t y = 0; y < upright.height; ++y) {
    for (std::int64_t x = 0; x < upright.width; ++x) {
      for (std::int64_t c = 0; c < channels; ++c) *to++ = from[start + y * down + x * across + c];
    }
  }
}

}  // namespace surefit
