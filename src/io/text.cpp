#include "io/text.h"

#include <iconv.h>

#include "io/stream.h"

namespace surefit {
namespace {

std::string from_utf16(const InputStream& stream, std::string bytes) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    stream.fail_at(0, "this system cannot convert UTF-16; save the file as UTF-8");
  }
  std::string text(bytes.size() * 2, '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left > 0) {
    stream.fail_at(bytes.size() - in_left, "expected UTF-16, as the file's first bytes announce");
  }
  text.resize(text.size() - out_left);
  return text;
}

}  // namespace

std::string read_text(const std::string& path, std::size_t max_bytes) {
  const auto stream = open_file(path);
  std::string text = stream->read_rest(max_bytes);
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    return from_utf16(*stream, std::move(text));
  }
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  return text;
}

}  // namespace surefit
