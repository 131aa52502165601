#include "io/image/pixels.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

namespace surefit {
namespace {

bool has_alpha(const ImageShape& shape) { return shape.channels % 2 == 0; }

int luma(int red, int green, int blue) {
  return (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16;
}

/// The grey that the picture stands out from. There is none if nothing is visible and the colours
/// vary: some programs write an alpha of 0 for "unused".
std::optional<int> background_for(const std::uint8_t* pixels, const ImageShape& shape) {
  constexpr std::uint64_t kNearlyWhite = 192;
  const int step = shape.channels >= 3 ? 1 : 0;
  std::uint64_t cover = 0, light = 0;
  bool varies = false;
  for (const std::uint8_t* at = pixels; at != pixels + shape.bytes(); at += shape.channels) {
    const std::uint64_t alpha = at[shape.channels - 1];
    cover += alpha;
    light += alpha * luma(at[0], at[step], at[std::ptrdiff_t{2} * step]);
    varies = varies || !std::equal(at, at + shape.channels, pixels);
  }
  if (cover == 0 && varies) return std::nullopt;
  return light > kNearlyWhite * cover ? 0 : 255;
}

template <class Visit>
void for_each_colour_value(const std::uint16_t* from, const ImageShape& shape, const Visit& visit) {
  const std::int64_t colours = shape.channels - has_alpha(shape);
  for (const std::uint16_t* end = from + shape.bytes(); from != end; from += shape.channels) {
    std::for_each(from, from + colours, visit);
  }
}

int bits_to_read(const std::uint16_t* from, const ImageShape& shape, const PixelRules& rules) {
  if (rules.truncates) return 16;
  if (rules.bits == 0) return bits_needed(from, shape);
  std::size_t values = 0, visible = 0, clipped = 0;
  for_each_colour_value(from, shape, [&](int value) {
    ++values;
    visible += value >> (rules.bits - 8) != 0;
    clipped += value >> rules.bits != 0;
  });
  return visible == 0 || clipped * 10 > values ? bits_needed(from, shape) : rules.bits;
}

}  // namespace

void convert_channels(const std::uint8_t* from, const ImageShape& shape, std::int64_t channels,
                      const PixelRules& rules, std::uint8_t* to) {
  const std::int64_t stored = shape.channels;
  const int step = stored >= 3 ? 1 : 0;  // Between red, green and blue.
  const std::optional<int> background = has_alpha(shape) && channels < 4 && !rules.truncates
                                            ? background_for(from, shape)
                                            : std::nullopt;
  for (const std::uint8_t* end = from + shape.bytes(); from != end;
       from += stored, to += channels) {
    int red = from[0], green = from[step], blue = from[std::ptrdiff_t{2} * step];
    const int alpha = has_alpha(shape) ? from[stored - 1] : 255;
    if (background) {
      const int behind = *background * (255 - alpha) + 127;
      red = (red * alpha + behind) / 255;
      green = (green * alpha + behind) / 255;
      blue = (blue * alpha + behind) / 255;
    }
    if (channels == 1) {
      to[0] = luma(red, green, blue);
      continue;
    }
    to[0] = red;
    to[1] = green;
    to[2] = blue;
    if (channels == 4) to[3] = alpha;
  }
}

int bits_needed(const std::uint16_t* from, const ImageShape& shape) {
  unsigned used = 255;
  for_each_colour_value(from, shape, [&](unsigned value) { used |= value; });
  return static_cast<int>(std::bit_width(used) + 1) / 2 * 2;
}

void reduce_depth(const std::uint16_t* from, const ImageShape& shape, const PixelRules& rules,
                  std::uint8_t* to) {
  const int shift = bits_to_read(from, shape, rules) - 8;
  for (std::size_t i = 0; i < shape.bytes(); ++i) to[i] = std::min(from[i] >> shift, 255);
  if (!has_alpha(shape)) return;
  // Alpha has the colours' depth if it fits that, and otherwise all 16 bits.
  bool fits = true;
  for (std::size_t i = shape.channels - 1; i < shape.bytes(); i += shape.channels)
    fits = fits && from[i] >> shift <= 255;
  for (std::size_t i = shape.channels - 1; !fits && i < shape.bytes(); i += shape.channels)
    to[i] = from[i] >> 8;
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
