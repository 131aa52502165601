#include <webp/decode.h>
#include <webp/demux.h>

#include <cstring>
#include <memory>

#include "core/errors.h"
#include "io/bytes.h"
#include "io/image/decoder.h"

namespace surefit {
namespace {

// libwebp's decoder of animations reads still images too.
class WebpDecoder final : public ImageDecoder {
 public:
  explicit WebpDecoder(std::string_view bytes)
      : data_{reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()} {
    // The file's first 8 bytes end with the length of the rest.
    if (load_number<std::uint32_t>(&bytes[4], std::endian::little) > bytes.size() - 8)
      fail("the WebP image is cut short");
    const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemux(&data_),
                                                                          WebPDemuxDelete);
    WebPBitstreamFeatures features{};
    if (!chunks || WebPGetFeatures(data_.bytes, data_.size, &features) != VP8_STATUS_OK)
      fail("the WebP image cannot be decoded: its header is damaged");
    shape = {WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_HEIGHT),
             WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_WIDTH), features.has_alpha != 0 ? 4 : 3};
    check_image_size(shape.height, shape.width);
    find_orientation(chunks.get());
  }

  void decode(std::uint8_t* to) override {
    const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> frames(
        WebPAnimDecoderNew(&data_, nullptr), WebPAnimDecoderDelete);
    std::uint8_t* rgba = nullptr;
    int milliseconds = 0;
    if (!frames || WebPAnimDecoderGetNext(frames.get(), &rgba, &milliseconds) == 0)
      fail("the WebP image cannot be decoded: its pixels are damaged");
    if (shape.channels == 4) {
      std::memcpy(to, rgba, shape.bytes());
      return;
    }
    for (const std::uint8_t* end = to + shape.bytes(); to != end; to += 3, rgba += 4)
      std::memcpy(to, rgba, 3);
  }

 private:
  void find_orientation(const WebPDemuxer* chunks) {
    constexpr std::string_view kPrefix("Exif\0\0", 6);  // Some programs copy it from a JPEG.
    WebPChunkIterator found{};
    if (WebPDemuxGetChunk(chunks, "EXIF", 1, &found) == 0) return;
    std::string_view exif(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
    if (exif.starts_with(kPrefix)) exif.remove_prefix(kPrefix.size());
    orientation = exif_orientation(exif);
    WebPDemuxReleaseChunkIterator(&found);
  }

  WebPData data_;
};

}  // namespace

std::unique_ptr<ImageDecoder> open_webp(std::string_view bytes) {
  return std::make_unique<WebpDecoder>(bytes);
}

}  // namespace surefit
