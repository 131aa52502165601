// Only stb's reader of BMP is compiled, and its names stay in this file.
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#define STBI_ONLY_BMP
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb/stb_image.h>

#include <cstring>

#include "core/errors.h"
#include "core/shape.h"
#include "io/bytes.h"
#include "io/image/decoder.h"

namespace surefit {
namespace {

// stb would read zeros past the end of a file, so the header is held against its size here.
class BmpDecoder final : public ImageDecoder {
 public:
  explicit BmpDecoder(std::string_view bytes) : bytes_(bytes) {
    constexpr std::size_t kHeaderBytes = 54;
    constexpr std::int64_t kWindowsHeader = 40, kPlain = 0, kMasked = 3;
    if (bytes.size() < kHeaderBytes) fail("the BMP image is cut short");
    const std::int64_t pixels_start = field<std::uint32_t>(10);
    const std::int64_t depth = field<std::uint16_t>(28), compression = field<std::uint32_t>(30);
    if (field<std::uint32_t>(14) < kWindowsHeader)
      fail("the BMP image has OS/2's header, which is not read; convert it to PNG");
    if (compression != kPlain && compression != kMasked)
      fail("the BMP image is compressed, which is not read; convert it to PNG");
    // A negative height says that the top row comes first.
    shape = {std::abs(field<std::int32_t>(22)), field<std::int32_t>(18), 3};
    check_image_size(shape.height, shape.width);
    const std::int64_t row_bytes = ceil_div(shape.width * depth, 8);
    if (pixels_start + (shape.height - 1) * round_up(row_bytes, 4) + row_bytes > std::ssize(bytes))
      fail("the BMP image is cut short");
    int width = 0, height = 0, channels = 0;
    if (depth == 0 || stbi_info_from_memory(data(), size(), &width, &height, &channels) == 0)
      fail("the BMP image cannot be decoded: its header is damaged, or of a rare kind");
    // Without masks, a fourth byte is unused.
    if (compression == kMasked) shape.channels = channels;
  }

  void decode(std::uint8_t* to) override {
    int width = 0, height = 0, channels = 0;
    const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> pixels(
        stbi_load_from_memory(data(), size(), &width, &height, &channels,
                              static_cast<int>(shape.channels)),
        stbi_image_free);
    if (!pixels) fail("the BMP image cannot be decoded: {}", stbi_failure_reason());
    std::memcpy(to, pixels.get(), shape.bytes());
  }

 private:
  template <class Number>
  std::int64_t field(std::size_t at) const {
    return load_number<Number>(&bytes_[at], std::endian::little);
  }
  const stbi_uc* data() const { return reinterpret_cast<const stbi_uc*>(bytes_.data()); }
  int size() const { return static_cast<int>(bytes_.size()); }

  std::string_view bytes_;
};

}  // namespace

std::unique_ptr<ImageDecoder> open_bmp(std::string_view bytes) {
  return std::make_unique<BmpDecoder>(bytes);
}

}  // namespace surefit
