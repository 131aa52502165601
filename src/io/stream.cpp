#include "io/stream.h"

#include <zlib.h>

#include <algorithm>
#include <limits>

#include "core/os/file.h"
#include "io/file_stamp.h"

namespace surefit {
namespace {

using GzFile = std::unique_ptr<gzFile_s, int (*)(gzFile)>;

// zlib passes plain files through, and inflates large reads straight into the caller's memory.
class FileStream final : public InputStream {
 public:
  FileStream(const std::string& path, GzFile file, int descriptor, std::uint64_t limit)
      : InputStream(path, limit),
        file_(std::move(file)),
        descriptor_(descriptor),
        stamp_(stamp_of(descriptor)),
        is_bounded_(limit != std::numeric_limits<std::uint64_t>::max()) {}

  bool is_plain_file() const override { return is_bounded_ && gzdirect(file_.get()) != 0; }

 private:
  std::size_t read_some(void* to, std::size_t size) override {
    int count = gzread(file_.get(), to, static_cast<unsigned>(size));
    if (count == 0) {
      // If the last read took all that there was, zlib reports a clean end without looking for
      // the checksum. Making it forget the end, and meet it again, finds a missing one.
      gzclearerr(file_.get());
      count = gzread(file_.get(), to, static_cast<unsigned>(size));
    }
    if (stamp_ != 0) require_unchanged(name(), stamp_, stamp_of(descriptor_));
    if (count > 0) return count;
    int code = Z_OK;
    std::string_view reason = gzerror(file_.get(), &code);
    if (code == Z_OK) return 0;
    if (reason.starts_with("<fd:")) reason.remove_prefix(reason.find(' ') + 1);
    if (code == Z_ERRNO) fail_at(offset(), "cannot be read: {}", reason);
    fail_at(gzoffset(file_.get()), "{}; fetch or write the file again",
            code == Z_BUF_ERROR ? "the file is cut short: expected more gzip data"
            : reason == "incorrect data check"
                ? "the gzip checksum does not match the contents"
                : fmt::format("the gzip data at or before this place is damaged ({})", reason));
  }

  GzFile file_;
  int descriptor_;  // Owned by `file_`.
  FileStamp stamp_;
  bool is_bounded_;  // A pipe is not.
};

}  // namespace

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

std::unique_ptr<InputStream> open_file(const std::string& path) {
  os::File opened = os::File::open(path);
  const int descriptor = opened.descriptor();
  const auto status = opened.is_open() ? os::status_of(descriptor) : std::nullopt;
  GzFile file(status ? gzdopen(descriptor, "rb") : nullptr, gzclose);
  if (!status || file == nullptr) fail("{}: cannot be opened: {}", path, os::last_error());
  opened.release();
  if (status->is_folder()) fail("{}: expected a file, got a folder", path);
  gzbuffer(file.get(), 64 << 10);
  std::uint64_t limit = std::numeric_limits<std::uint64_t>::max();
  if (status->is_regular()) {
    limit = status->size * (gzdirect(file.get()) != 0 ? 1 : kMaxDeflateRatio);
  }
  return std::make_unique<FileStream>(path, std::move(file), descriptor, limit);
}

std::string printable(std::string_view bytes, std::size_t longest) {
  std::string text;
  for (const unsigned char byte : bytes.substr(0, longest)) {
    if (byte >= ' ' && byte <= '~') {
      text += static_cast<char>(byte);
    } else {
      text += fmt::format("\\x{:02x}", byte);
    }
  }
  return bytes.size() > longest ? text + "..." : text;
}

}  // namespace surefit
