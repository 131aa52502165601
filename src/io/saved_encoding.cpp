// Apart from the parser, which is fuzzed without the ZIP library.

#include <algorithm>

#include "io/encoding_file.h"
#include "io/zip.h"

namespace surefit {

SharedEncoding read_saved_encoding(const std::string& path) {
  if (!is_zip(path) || std::ranges::count(zip_members(path), kEncodingMember) == 0) return nullptr;
  const auto stream = open_zip_member(path, kEncodingMember);
  return std::make_shared<Encoding>(
      parse_encoding(stream->read_rest(kMaxEncodingBytes), stream->name()));
}

}  // namespace surefit
