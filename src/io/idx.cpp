#include <array>

#include "io/array.h"

namespace surefit {
namespace {

ArrayLayout element_layout(const InputStream& stream, int type) {
  switch (type) {
    case 0x08: return {.kind = 'u', .width = 1};
    case 0x09: return {.kind = 'i', .width = 1};
    case 0x0b: return {.kind = 'i', .width = 2};
    case 0x0c: return {.kind = 'i', .width = 4};
    case 0x0d: return {.kind = 'f', .width = 4};
    case 0x0e: return {.kind = 'f', .width = 8};
    default:
      stream.fail_at(2, "expected an IDX element type (0x08, 0x09 or 0x0b to 0x0e), got {:#04x}",
                     type);
  }
}

}  // namespace

ArrayLayout read_idx_header(InputStream& stream, int type, int rank) {
  ArrayLayout layout = element_layout(stream, type);
  layout.byte_order = std::endian::big;
  for (int axis = 0; axis < rank; ++axis) {
    std::array<std::uint8_t, 4> bytes{};
    stream.read(bytes.data(), bytes.size(), fmt::format("the sizes of {} axes", rank));
    std::int64_t size = 0;
    for (const std::uint8_t byte : bytes) size = size << 8 | byte;
    layout.shape.push_back(size);
  }
  return layout;
}

}  // namespace surefit
