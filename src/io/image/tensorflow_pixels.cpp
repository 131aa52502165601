#include "io/image/tensorflow_pixels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/errors.h"
#include "io/image/decoder.h"

namespace surefit {
namespace {

template <class Value>
DecodedImage<Value> blank_image(const ImageShape& shape) {
  return {shape, std::make_unique_for_overwrite<Value[]>(shape.bytes())};
}

template <class Value>
DecodedImage<Value> with_channels(DecodedImage<Value> image, std::int64_t channels) {
  const std::int64_t stored = image.shape.channels;
  if (channels == 0 || channels == stored) return image;
  auto result = blank_image<Value>({image.shape.height, image.shape.width, channels});
  const std::ptrdiff_t step = stored >= 3 ? 1 : 0;  // Between red, green and blue.
  Value* to = result.values.get();
  const Value* from = image.values.get();
  for (const Value* end = from + image.shape.bytes(); from != end; from += stored) {
    if (channels >= 3) {
      for (int c = 0; c < 3; ++c) *to++ = from[c * step];
    } else {
      // ITU-R 601's luma in libpng's arithmetic, which rounds only values of 16 bits.
      const std::uint32_t half = sizeof(Value) == 2 ? 1U << 14 : 0;
      *to++ = (9797U * from[0] + 19234U * from[step] + 3737U * from[2 * step] + half) >> 15;
    }
    if (channels % 2 == 0)
      *to++ = stored % 2 == 0 ? from[stored - 1] : std::numeric_limits<Value>::max();
  }
  return result;
}

template <class Value, class Stored>
DecodedImage<Value> decode_values(ImageDecoder& decoder, std::int64_t channels) {
  auto stored = blank_image<Stored>(decoder.shape);
  decoder.decode(reinterpret_cast<std::uint8_t*>(stored.values.get()));
  stored = with_channels(std::move(stored), channels);
  if constexpr (std::is_same_v<Value, Stored>) {
    return stored;
  } else {
    auto result = blank_image<Value>(stored.shape);
    std::transform(stored.values.get(), stored.values.get() + stored.shape.bytes(),
                   result.values.get(),
                   [](Stored value) { return sizeof(Stored) == 2 ? value >> 8 : value * 257; });
    return result;
  }
}

struct Window {
  std::int64_t top, left, height, width;
};

Window whole(const ImageShape& shape) { return {0, 0, shape.height, shape.width}; }

// Both windows are worked out in float32, which decides TensorFlow's ties.

/// The largest part of the image that has the target's aspect ratio.
Window cropped(const ImageShape& shape, const ImageShape& target) {
  const auto side = [](std::int64_t product, std::int64_t divisor, std::int64_t most) {
    const float wanted = static_cast<float>(product) / static_cast<float>(divisor);
    return std::clamp<std::int64_t>(static_cast<std::int64_t>(wanted), 1, most);
  };
  const std::int64_t height = side(shape.width * target.height, target.width, shape.height);
  const std::int64_t width = side(shape.height * target.width, target.height, shape.width);
  return {(shape.height - height) / 2, (shape.width - width) / 2, height, width};
}

/// The largest part of the target that has the image's aspect ratio.
Window fitted(const ImageShape& shape, const ImageShape& target) {
  const float ratio = std::max(static_cast<float>(shape.height) / static_cast<float>(target.height),
                               static_cast<float>(shape.width) / static_cast<float>(target.width));
  const auto span = [&](std::int64_t source, std::int64_t room) {
    const float size = std::min(static_cast<float>(source) / ratio, static_cast<float>(room));
    const auto start = static_cast<std::int64_t>((static_cast<float>(room) - size) / 2);
    return std::pair(start, std::min(static_cast<std::int64_t>(size), room - start));
  };
  const auto [top, height] = span(shape.height, target.height);
  const auto [left, width] = span(shape.width, target.width);
  if (height < 1 || width < 1) {
    fail("an image of {} x {} pixels is too thin to be padded to {} x {}", shape.height,
         shape.width, target.height, target.width);
  }
  return {top, left, height, width};
}

/// Where one pixel of the target lies along an axis of the source.
struct SamplePoint {
  std::int64_t before, after;
  float fraction;
};

std::vector<SamplePoint> sample_points(std::int64_t source, std::int64_t target, bool nearest) {
  const float scale = static_cast<float>(source) / static_cast<float>(target);
  const auto inside = [&](float at) {
    return std::clamp<std::int64_t>(static_cast<std::int64_t>(at), 0, source - 1);
  };
  std::vector<SamplePoint> points(target);
  for (std::int64_t i = 0; i < target; ++i) {
    const float centre = (static_cast<float>(i) + 0.5F) * scale;
    const float at = nearest ? std::floor(centre) : centre - 0.5F;
    points[i] = {inside(std::floor(at)), inside(std::ceil(at)), at - std::floor(at)};
  }
  return points;
}

/// Calls `set(i)` for each i below `count`, mostly in runs of a fixed length, which the compiler
/// vectorises.
template <class Set>
void in_vectors(std::int64_t count, const Set& set) {
  constexpr int kRun = 16;
  std::int64_t i = 0;
  for (; i + kRun <= count; i += kRun) {
    for (int j = 0; j < kRun; ++j) set(i + j);
  }
  for (; i < count; ++i) set(i);
}

template <class Value>
void widen_row(const Value* __restrict from, std::int64_t count, float* __restrict to) {
  in_vectors(count, [&](std::int64_t i) { to[i] = from[i]; });
}

template <class Value>
void blend_rows(const Value* __restrict top, const Value* __restrict bottom, float fraction,
                std::int64_t count, float* __restrict to) {
  in_vectors(count, [&](std::int64_t i) {
    const float first = top[i];
    to[i] = first + (static_cast<float>(bottom[i]) - first) * fraction;
  });
}

/// Reads and writes up to three values past the ends of the rows, so that a pixel is one vector.
void sample_row(const float* __restrict from, const std::vector<SamplePoint>& points,
                std::int64_t channels, float* __restrict to) {
  for (const auto& [before, after, fraction] : points) {
    for (std::int64_t first = 0; first < channels; first += 4) {
      const float* left = from + before * channels + first;
      const float* right = from + after * channels + first;
      if (before == after) {
        std::memcpy(to + first, left, 4 * sizeof(float));
      } else {
        std::array<float, 4> pixel{};
        for (int c = 0; c < 4; ++c) pixel[c] = left[c] + (right[c] - left[c]) * fraction;
        std::memcpy(to + first, pixel.data(), sizeof(pixel));
      }
    }
    to += channels;
  }
}

}  // namespace

template <class Value>
DecodedImage<Value> decode_as_stored(std::string_view bytes, const DecodeSettings& settings) {
  if (settings.channels < 0 || settings.channels > 4)
    fail("`channels` is from 0 to 4, got {}", settings.channels);
  // TensorFlow has rules of its own for the frames and channels of other formats.
  if (const std::string_view format = image_format(bytes); format != "JPEG" && format != "PNG")
    refuse_image_format(bytes, "a JPEG or PNG image");
  const auto decoder = open_image(bytes);
  if (settings.channels == 1) decoder->drop_colour();
  if (settings.fast_transform) decoder->use_fast_transform();
  return decoder->sixteen_bit ? decode_values<Value, std::uint16_t>(*decoder, settings.channels)
                              : decode_values<Value, std::uint8_t>(*decoder, settings.channels);
}

template <class Value>
void interpolate(const Value* from, const ImageShape& shape, const ImageShape& target,
                 Interpolation how, float* to) {
  if (shape == target) return widen_row(from, static_cast<std::int64_t>(shape.bytes()), to);
  if (shape.bytes() == 0) fail("an image without pixels cannot be resized");
  const Window read = how.framing == Framing::kCrop ? cropped(shape, target) : whole(shape);
  const Window written = how.framing == Framing::kPad ? fitted(shape, target) : whole(target);
  if (how.framing == Framing::kPad) std::fill_n(to, target.bytes(), 0.0F);
  const std::int64_t channels = shape.channels, stride = shape.width * channels;
  from += read.top * stride + read.left * channels;
  to += (written.top * target.width + written.left) * channels;
  const auto across = sample_points(read.width, written.width, how.nearest);
  const auto down = sample_points(read.height, written.height, how.nearest);
  const std::int64_t count = read.width * channels, size = written.width * channels;
  std::vector<float> blended(count + 3), sampled(size + 3);
  for (const auto& [above, below, fraction] : down) {
    if (above == below) {
      widen_row(from + above * stride, count, blended.data());
    } else {
      blend_rows(from + above * stride, from + below * stride, fraction, count, blended.data());
    }
    sample_row(blended.data(), across, channels, sampled.data());
    std::copy_n(sampled.data(), size, to);
    to += target.width * channels;
  }
}

template DecodedImage<std::uint8_t> decode_as_stored(std::string_view, const DecodeSettings&);
template DecodedImage<std::uint16_t> decode_as_stored(std::string_view, const DecodeSettings&);
template void interpolate(const std::uint8_t*, const ImageShape&, const ImageShape&, Interpolation,
                          float*);
template void interpolate(const float*, const ImageShape&, const ImageShape&, Interpolation,
                          float*);

}  // namespace surefit
