// The Encoding in a .keras file. Whatever is read must be written, and read again, unchanged.
// Seeds: tests/data_pipeline/files/*.json

#include <stdexcept>

#include "io/encoding_file.h"
#include "support.h"

void surefit::fuzzing::try_input(std::string_view bytes) {
  const std::string written = encoding_json(parse_encoding(bytes, "encoding"));
  if (encoding_json(parse_encoding(written, "written")) != written) {
    throw std::logic_error("the Encoding changed");
  }
}
