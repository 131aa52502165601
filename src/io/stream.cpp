#include "io/stream.h"

#include <algorithm>

#include "core/terminal.h"
#include "io/valid_utf8.h"

namespace surefit {

std::size_t InputStream::read_up_to(void* to, std::size_t size) {
  // Small enough for a piece to be in the cache still when its checksum is computed.
  constexpr std::size_t kPiece = std::size_t{512} << 10;
  std::size_t done = 0;
  while (done < size) {
    const std::size_t count =
        read_some(static_cast<char*>(to) + done, std::min(size - done, kPiece));
    if (count == 0) break;
    done += count;
    offset_ += count;
  }
  return done;
}

void InputStream::read(void* to, std::size_t size, std::string_view what) {
  if (read_up_to(to, size) < size) fail_at(offset_, "the file is cut short: expected {}", what);
}

std::string InputStream::read_rest(std::uint64_t max_bytes) {
  // Memory is taken as bytes arrive, not as a header promises them.
  std::string bytes;
  for (std::size_t piece = 64 << 10; true; piece = bytes.size()) {
    const std::size_t done = bytes.size();
    piece = std::min({std::uint64_t{piece}, most_left(), max_bytes - done}) + 1;
    bytes.resize(done + piece);
    bytes.resize(done + read_up_to(bytes.data() + done, piece));
    if (bytes.size() > max_bytes)
      fail("{}: too large: expected at most {} bytes", name_, max_bytes);
    if (bytes.size() < done + piece) return bytes;
  }
}

void InputStream::expect_end(std::string_view after) {
  char extra = 0;
  if (read_up_to(&extra, 1) > 0) {
    fail_at(offset_ - 1, "expected the file to end after {}, but it goes on", after);
  }
}

std::string printable(std::string_view bytes, std::size_t longest) {
  // The cut falls between characters, which have up to four bytes.
  std::size_t end = std::min(longest, bytes.size());
  while (end < std::min(longest + 3, bytes.size()) && (bytes[end] & 0xc0) == 0x80) ++end;
  const std::string_view start = bytes.substr(0, end);
  const bool is_text = valid_utf8(start) == start;
  std::string shown;
  for (const unsigned char byte : start) {
    if (byte >= ' ' && byte != 0x7f && (byte < 0x80 || is_text)) {
      shown += static_cast<char>(byte);
    } else {
      shown += fmt::format("\\x{:02x}", byte);
    }
  }
  return escape_controls(shown) + (end < bytes.size() ? "..." : "");
}

}  // namespace surefit
