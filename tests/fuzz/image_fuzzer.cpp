// JPEG, PNG and what follows decoding.
// Seeds: tests/images/files/*.jpg tests/images/files/*.png tests/images/files/other.*
// Seeds: tests/images/files/*.bmp tests/images/files/*.gif tests/images/files/*.webp

#include <vector>

#include "io/image/image.h"
#include "support.h"

void surefit::fuzzing::try_input(std::string_view bytes) {
  const ImageShape own = read_image_header(bytes).shape;
  if (own.bytes() > 1 << 20) return;  // Valid, but slow.
  for (const ImageShape& shape : {own, ImageShape{3, 5, 1}, ImageShape{2, 40, 4}}) {
    std::vector<std::uint8_t> pixels(shape.bytes());
    decode_image(bytes, shape, pixels.data());
  }
}
