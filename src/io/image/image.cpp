#include "io/image/image.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <vector>

#include "io/image/decoder.h"
#include "io/image/pixels.h"
#include "io/stream.h"

namespace surefit {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view format;
  std::string_view start;  // A question mark stands for any byte.
};

constexpr std::array<Signature, 13> kSignatures{{
    {"JPEG", "\xff\xd8\xff"},
    {"PNG", "\x89PNG\r\n\x1a\n"},
    {"BMP", "BM????\0\0\0\0?????\0\0\0"sv},
    {"GIF", "GIF87a"},
    {"GIF", "GIF89a"},
    {"WebP", "RIFF????WEBP"},
    {"TIFF", "II*\0"sv},
    {"TIFF", "MM\0*"sv},
    {"HEIF", "????ftyphei"},
    {"HEIF", "????ftypmif1"},
    {"AVIF", "????ftypavi"},
    {"JPEG 2000", "\0\0\0\x0cjP  "sv},
    {"JPEG XL", "\0\0\0\x0cJXL "sv},
}};

std::vector<std::uint16_t> decode_sixteen_bits(ImageDecoder& decoder) {
  std::vector<std::uint16_t> values(decoder.shape.bytes());
  decoder.decode(reinterpret_cast<std::uint8_t*>(values.data()));
  return values;
}

// The part of an image of the size `own` that fills `target`. Like torchvision and transformers, a
// crop takes whole pixels of the resized image.
Extent visible_part(const ImageShape& own, const ImageShape& target, const PixelRules& rules) {
  Extent part{static_cast<double>(own.height), static_cast<double>(own.width)};
  if (!rules.crop_to_aspect_ratio) return part;
  const auto crop = [](std::int64_t whole, std::int64_t kept, double& size, double& start) {
    if (whole <= kept) return;
    const double step = size / static_cast<double>(whole);
    const std::int64_t margin = (whole - kept) / 2;
    start = step * static_cast<double>(margin);
    size = step * static_cast<double>(kept);
  };
  crop(own.height * target.width / own.width, target.height, part.height, part.top);
  crop(own.width * target.height / own.height, target.width, part.width, part.left);
  return part;
}

// The pixels between the steps of decoding. The last step writes straight into the result.
class Stages {
 public:
  Stages(int steps, std::uint8_t* result) : steps_left_(steps), result_(result) {}

  /// Calls `write(from, to)` with the last step's pixels and room for this one's.
  template <class Write>
  void step(const ImageShape& shape, const Write& write) {
    std::unique_ptr<std::uint8_t[]> next;
    if (--steps_left_ > 0) next = std::make_unique_for_overwrite<std::uint8_t[]>(shape.bytes());
    write(pixels_.get(), next ? next.get() : result_);
    pixels_ = std::move(next);
  }

 private:
  int steps_left_;
  std::uint8_t* result_;
  std::unique_ptr<std::uint8_t[]> pixels_;
};

}  // namespace

std::string_view image_format(std::string_view bytes) {
  for (const auto& [format, start] : kSignatures) {
    if (bytes.size() >= start.size() &&
        std::equal(start.begin(), start.end(), bytes.begin(),
                   [](char wanted, char found) { return wanted == '?' || wanted == found; })) {
      return format;
    }
  }
  return {};
}

std::unique_ptr<ImageDecoder> open_image(std::string_view bytes) {
  const std::string_view format = image_format(bytes);
  if (format == "JPEG") return open_jpeg(bytes);
  if (format == "PNG") return open_png(bytes);
  if (format == "WebP") return open_webp(bytes);
  if (format == "BMP") return open_bmp(bytes);
  if (format == "GIF") return open_gif(bytes);
  refuse_image_format(bytes, "a JPEG, PNG, WebP, BMP or GIF image");
}

void refuse_image_format(std::string_view bytes, std::string_view expected) {
  const std::string_view format = image_format(bytes);
  fail("expected {}, got {}", expected,
       !format.empty() ? fmt::format("the format {}; convert it to JPEG or PNG", format)
       : bytes.empty() ? "no bytes"
                       : fmt::format("\"{}\"", printable(bytes, 24)));
}

void check_image_size(std::int64_t height, std::int64_t width) {
  if (std::min(height, width) < 1 || std::max(height, width) > kMaxImageSide ||
      height * width > kMaxImagePixels) {
    fail(
        "expected an image with sides of 1 to {} and at most {} pixels, got one {} high and {} "
        "wide",
        kMaxImageSide, kMaxImagePixels, height, width);
  }
}

void refuse_image_size(const ImageShape& shape, std::size_t file_bytes) {
  fail(
      "the header claims an image {} high and {} wide, which {} bytes cannot hold; it is cut short "
      "or damaged",
      shape.height, shape.width, file_bytes);
}

ImageHeader read_image_header(std::string_view bytes) {
  const auto decoder = open_image(bytes);
  ImageShape shape = turned(decoder->shape, decoder->orientation);
  if (shape.channels == 2) shape.channels = 4;
  return {shape, decoder->sixteen_bit};
}

// A PNG file starts with its header, whose ninth byte is the depth.
bool starts_as_sixteen_bit(std::string_view bytes) {
  return bytes.size() >= kImageDepthBytes && image_format(bytes) == "PNG" &&
         bytes[kImageDepthBytes - 1] == 16;
}

int bits_in_use(std::string_view bytes) {
  if (!starts_as_sixteen_bit(bytes)) return 0;
  const auto decoder = open_image(bytes);
  return decoder->sixteen_bit ? bits_needed(decode_sixteen_bits(*decoder).data(), decoder->shape)
                              : 0;
}

void fit_image(const std::uint8_t* pixels, const ImageShape& own, const ImageShape& shape,
               std::uint8_t* to, const PixelRules& rules) {
  if (own == shape) {
    std::memcpy(to, pixels, shape.bytes());
    return;
  }
  const ImageShape converted{own.height, own.width, shape.channels};
  Stages stages(converted == shape ? 1 : 2, to);
  stages.step(converted,
              [&](auto*, auto* out) { convert_channels(pixels, own, shape.channels, rules, out); });
  if (converted == shape) return;
  stages.step(shape, [&](auto* in, auto* out) {
    resize(in, converted, visible_part(own, shape, rules), shape, out, rules.bicubic);
  });
}

void decode_image(std::string_view bytes, const ImageShape& shape, std::uint8_t* to,
                  const PixelRules& rules) {
  const auto decoder = open_image(bytes);
  const int orientation = decoder->orientation;
  const ImageShape full = decoder->shape, target = turned(shape, orientation);
  // The decoder's shrinking is coarse, so the filter is left at least a factor of two.
  const double factor =
      decoder->shrink(std::min(full.height / target.height, full.width / target.width) / 2);
  const Extent part = visible_part(full, target, rules);
  const Extent extent{part.height / factor, part.width / factor, part.top / factor,
                      part.left / factor};
  const ImageShape stored = decoder->shape, converted{stored.height, stored.width, shape.channels};

  const bool converts = stored != converted, resizes = converted != target,
             turns = orientation != 1;
  Stages stages(1 + converts + resizes + turns, to);
  stages.step(stored, [&](auto*, auto* out) {
    if (!decoder->sixteen_bit) return decoder->decode(out);
    reduce_depth(decode_sixteen_bits(*decoder).data(), stored, rules, out);
  });
  if (converts) {
    stages.step(converted, [&](auto* in, auto* out) {
      convert_channels(in, stored, shape.channels, rules, out);
    });
  }
  if (resizes) {
    stages.step(target, [&](auto* in, auto* out) {
      resize(in, converted, extent, target, out, rules.bicubic);
    });
  }
  if (turns) {
    stages.step(shape, [&](auto* in, auto* out) { turn_upright(in, target, orientation, out); });
  }
}

}  // namespace surefit
