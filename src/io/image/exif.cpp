#include "io/bytes.h"
#include "io/image/decoder.h"

namespace surefit {

// The block is a TIFF file: a byte order, 42, and the place of a directory. That is a count and
// then entries of 12 bytes: a tag, a type, a count and a value.
int exif_orientation(std::string_view exif) {
  constexpr std::uint16_t kOrientationTag = 0x0112, kShort = 3, kLong = 4;
  constexpr std::size_t kEntryBytes = 12;
  if (exif.size() < 8 || !(exif.starts_with("II") || exif.starts_with("MM"))) return 1;
  const std::endian order = exif[0] == 'I' ? std::endian::little : std::endian::big;
  const auto short_at = [&](std::size_t at) {
    return load_number<std::uint16_t>(&exif[at], order);
  };
  const auto long_at = [&](std::size_t at) { return load_number<std::uint32_t>(&exif[at], order); };

  const std::size_t directory = long_at(4);
  if (short_at(2) != 42 || directory > exif.size() - 2) return 1;
  const std::size_t end = std::min(exif.size(), directory + 2 + short_at(directory) * kEntryBytes);
  for (std::size_t entry = directory + 2; entry + kEntryBytes <= end; entry += kEntryBytes) {
    if (short_at(entry) != kOrientationTag) continue;
    const std::uint16_t type = short_at(entry + 2);
    const std::uint32_t value = type == kShort  ? short_at(entry + 8)
                                : type == kLong ? long_at(entry + 8)
                                                : 0;
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

}  // namespace surefit
