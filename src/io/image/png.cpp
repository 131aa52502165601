#include <png.h>

#include <array>
#include <csetjmp>
#include <cstdio>
#include <new>

#include "io/bytes.h"
#include "io/image/decoder.h"
#include "io/stream.h"

namespace surefit {
namespace {

// libpng would find an eXIf chunk that follows the pixels only after they are decoded. A chunk is
// its length, its name, its data and a checksum.
int png_orientation(std::string_view bytes) {
  for (std::size_t chunk = 8; chunk + 12 <= bytes.size();) {
    const std::size_t length = load_number<std::uint32_t>(&bytes[chunk], std::endian::big);
    if (bytes.substr(chunk + 4, 4) == "eXIf")
      return exif_orientation(bytes.substr(chunk + 8, length));
    chunk += length + 12;
  }
  return 1;
}

class PngDecoder final : public ImageDecoder {
 public:
  explicit PngDecoder(std::string_view bytes) : bytes_(bytes), rest_(bytes) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  void read_header() {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, on_warning);
    info_ = png_create_info_struct(png_);
    if (info_ == nullptr) throw std::bad_alloc();
    guarded([&] {
      png_set_read_fn(png_, this, on_read);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // Ours follow.
      // Text, colour profiles and the like are passed over, and never inflated.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png_, info_);
    });
    shape = {png_get_image_height(png_, info_), png_get_image_width(png_, info_)};
    check_image_size(shape.height, shape.width);
    const int depth = png_get_bit_depth(png_, info_);
    const std::uint64_t bits = shape.height * shape.width * png_get_channels(png_, info_) * depth;
    if (bits / 8 > bytes_.size() * kMaxDeflateRatio) refuse_image_size(shape, bytes_.size());

    guarded([&] {
      png_set_expand(png_);
      if (std::endian::native == std::endian::little) png_set_swap(png_);
      passes_ = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    shape.channels = png_get_channels(png_, info_);
    sixteen_bit = depth == 16;
    orientation = png_orientation(bytes_);
  }

  void decode(std::uint8_t* to) override {
    const std::int64_t row_bytes = shape.width * shape.channels * (sixteen_bit ? 2 : 1);
    guarded([&] {
      for (int pass = 0; pass < passes_; ++pass) {
        for (std::int64_t y = 0; y < shape.height; ++y) {
          png_read_row(png_, to + y * row_bytes, nullptr);
        }
      }
      png_read_end(png_, nullptr);
    });
  }

 private:
  // libpng reports errors by longjmp, so `action` may own nothing that has a destructor.
  template <class Action>
  void guarded(const Action& action) {
    if (setjmp(png_jmpbuf(png_)) != 0) {
      if (cut_short_) fail("the PNG image is cut short");
      fail("the PNG image cannot be decoded: {}", message_.data());
    }
    action();
  }

  static void on_error(png_structp png, const char* message) {
    auto& kept = static_cast<PngDecoder*>(png_get_error_ptr(png))->message_;
    std::snprintf(kept.data(), kept.size(), "%s", message);
    png_longjmp(png, 1);
  }
  static void on_warning(png_structp /*png*/, const char* /*message*/) {}

  static void on_read(png_structp png, png_bytep to, std::size_t size) {
    auto& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    self.cut_short_ = size > self.rest_.size();
    if (self.cut_short_) png_longjmp(png, 1);
    self.rest_.remove_prefix(self.rest_.copy(reinterpret_cast<char*>(to), size));
  }

  std::string_view bytes_, rest_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  int passes_ = 1;
  bool cut_short_ = false;
  std::array<char, 200> message_{};
};

}  // namespace

std::unique_ptr<ImageDecoder> open_png(std::string_view bytes) {
  auto decoder = std::make_unique<PngDecoder>(bytes);
  decoder->read_header();
  return decoder;
}

}  // namespace surefit
