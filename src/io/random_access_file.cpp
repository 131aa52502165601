#include "io/random_access_file.h"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "io/stream.h"

namespace surefit {
namespace {

[[noreturn]] void cannot_unpack(const std::string& name) {
  const std::string reason = os::last_error();
  fail<Error>("{}: cannot be unpacked into {}: {}; set TMPDIR to a folder with room for it", name,
              os::large_temporary_folder(), reason);
}

}  // namespace

RandomAccessFile::RandomAccessFile(std::string path)
    : path_(std::move(path)), file_(os::File::open_without_waiting(path_)) {
  if (!file_.is_open()) fail("{}: cannot be opened: {}", path_, os::last_error());
  stamp_ = stamp_of(file_.descriptor());
  const std::optional<os::FileStatus> status = os::status_of(file_.descriptor());
  if (!status || !status->is_regular()) {
    fail("{}: expected a file, got a {}", path_,
         status && status->is_folder() ? "folder" : "pipe or a device");
  }
  size_ = status->size;
}

RandomAccessFile RandomAccessFile::temporary(std::string name) {
  std::string path = os::large_temporary_folder() + "/surefit-";
  os::File file = os::File::create_private(path);
  if (!file.is_open()) cannot_unpack(name);
  std::error_code harmless;
  std::filesystem::remove(path, harmless);
  return {std::move(name), std::move(file)};
}

void RandomAccessFile::append(std::string_view bytes) {
  const std::size_t written = file_.write(bytes);
  size_ += written;
  if (written < bytes.size()) cannot_unpack(path_);
}

void RandomAccessFile::append(InputStream& rest) {
  std::string piece(256 << 10, '\0');
  while (const std::size_t size = rest.read_up_to(piece.data(), piece.size()))
    append({piece.data(), size});
}

void RandomAccessFile::read(std::uint64_t offset, void* to, std::size_t size) const {
  std::size_t done = 0;
  if (!file_.read_at(offset, to, size, done))
    fail("{}: at byte {}: cannot be read: {}", path_, offset + done, os::last_error());
  if (stamp_ != 0) require_unchanged(path_, stamp_, stamp_of(file_.descriptor()));
  if (done == size) return;
  fail("{}: at byte {}: the file is cut short: expected {} more bytes", path_, offset + done,
       size - done);
}

std::string first_bytes(const std::string& path, std::size_t size) {
  // Even opening a pipe disturbs its writer.
  if (const auto status = os::status_of(path); !status || !status->is_regular()) return "";
  try {
    const RandomAccessFile file(path);
    std::string bytes(std::min<std::uint64_t>(size, file.size()), '\0');
    file.read(0, bytes.data(), bytes.size());
    return bytes;
  } catch (const InputError&) {
    return "";
  }
}

}  // namespace surefit
