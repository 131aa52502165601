#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <vector>

#include "core/errors.h"
#include "io/image/decoder.h"

namespace surefit {
namespace {

// A code of 12 bits stands for at most 4,096 pixels.
constexpr std::uint64_t kMostPixelsInAByte = 4096;

// The file is read as far as the end of its first frame.
class GifDecoder final : public ImageDecoder {
 public:
  explicit GifDecoder(std::string_view bytes) : bytes_(bytes), rest_(bytes) {}
  GifDecoder(const GifDecoder&) = delete;
  GifDecoder& operator=(const GifDecoder&) = delete;
  ~GifDecoder() override {
    if (gif_ != nullptr) DGifCloseFile(gif_, nullptr);
  }

  void read_header() {
    int error = 0;
    gif_ = DGifOpen(this, on_read, &error);
    if (gif_ == nullptr) throw_error(error);
    GifRecordType record = UNDEFINED_RECORD_TYPE;
    for (check(DGifGetRecordType(gif_, &record)); record == EXTENSION_RECORD_TYPE;
         check(DGifGetRecordType(gif_, &record))) {
      read_extension();
    }
    if (record != IMAGE_DESC_RECORD_TYPE) fail("the GIF image has no frame");
    check(DGifGetImageDesc(gif_));
    const GifImageDesc& frame = gif_->Image;
    check_image_size(frame.Height, frame.Width);
    shape = {std::max(gif_->SHeight, frame.Top + frame.Height),
             std::max(gif_->SWidth, frame.Left + frame.Width),
             transparent_ == NO_TRANSPARENT_COLOR ? 3 : 4};
    check_image_size(shape.height, shape.width);
    if (std::int64_t{frame.Height} * frame.Width > bytes_.size() * kMostPixelsInAByte)
      refuse_image_size(shape, bytes_.size());
  }

  void decode(std::uint8_t* to) override {
    const Palette colours = palette();
    // Around the frame the image is transparent, or else of the palette's first colour.
    std::vector<GifPixelType> indices(shape.height * shape.width, std::max(transparent_, 0));
    const GifImageDesc& frame = gif_->Image;
    const auto read_rows = [&](std::int64_t first, int step) {
      for (std::int64_t y = first; y < frame.Height; y += step)
        check(DGifGetLine(gif_, &indices[(frame.Top + y) * shape.width + frame.Left], frame.Width));
    };
    read_rows(0, frame.Interlace ? 8 : 1);
    for (int step = 8; frame.Interlace && step > 1; step /= 2) read_rows(step / 2, step);
    for (const GifPixelType index : indices)
      to = std::copy_n(colours[index].begin(), shape.channels, to);
  }

 private:
  using Palette = std::array<std::array<std::uint8_t, 4>, 256>;

  Palette palette() const {
    const ColorMapObject* map =
        gif_->Image.ColorMap != nullptr ? gif_->Image.ColorMap : gif_->SColorMap;
    if (map == nullptr) fail("the GIF image has no palette");
    Palette colours{};
    for (int i = 0; i < std::ssize(colours); ++i) {
      const GifColorType colour = i < map->ColorCount ? map->Colors[i] : GifColorType{};
      const std::uint8_t alpha = i == transparent_ ? 0 : 255;
      colours[i] = {colour.Red, colour.Green, colour.Blue, alpha};
    }
    return colours;
  }

  // A block's first byte is its length.
  void read_extension() {
    int kind = 0;
    GifByteType* block = nullptr;
    check(DGifGetExtension(gif_, &kind, &block));
    GraphicsControlBlock control{};
    if (kind == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK) {
      transparent_ = control.TransparentColor;
    }
    while (block != nullptr) check(DGifGetExtensionNext(gif_, &block));
  }

  void check(int status) const {
    if (status != GIF_OK) throw_error(gif_->Error);
  }

  [[noreturn]] void throw_error(int code) const {
    if (cut_short_) fail("the GIF image is cut short");
    const char* message = GifErrorString(code);
    fail("the GIF image cannot be decoded: {}", message != nullptr ? message : "it is damaged");
  }

  static int on_read(GifFileType* gif, GifByteType* to, int size) {
    auto& self = *static_cast<GifDecoder*>(gif->UserData);
    const std::size_t count = self.rest_.copy(reinterpret_cast<char*>(to), size);
    self.rest_.remove_prefix(count);
    self.cut_short_ = count < size;
    return static_cast<int>(count);
  }

  std::string_view bytes_, rest_;
  GifFileType* gif_ = nullptr;
  int transparent_ = NO_TRANSPARENT_COLOR;
  bool cut_short_ = false;
};

}  // namespace

std::unique_ptr<ImageDecoder> open_gif(std::string_view bytes) {
  auto decoder = std::make_unique<GifDecoder>(bytes);
  decoder->read_header();
  return decoder;
}

}  // namespace surefit
