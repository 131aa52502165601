// EXIF blocks alone, so that the sanitizer sees their ends.
// Seeds: tests/images/files/orientation*

#include <algorithm>
#include <cstdlib>

#include "io/image/decoder.h"
#include "support.h"

void surefit::fuzzing::try_input(std::string_view bytes) {
  const std::size_t start = std::min({bytes.find("II*"), bytes.find("MM"), bytes.size()});
  const int orientation = exif_orientation(bytes.substr(start));
  if (orientation < 1 || orientation > 8) std::abort();
}
