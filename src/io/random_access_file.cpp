#include "io/random_access_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "io/stream.h"

namespace surefit {
namespace {

std::string temporary_folder() {
  const char* folder = std::getenv("TMPDIR");
  if (folder != nullptr && *folder != 0) return folder;
  return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

[[noreturn]] void cannot_unpack(const std::string& name) {
  const std::string reason = std::generic_category().message(errno);
  fail<Error>("{}: cannot be unpacked into {}: {}; set TMPDIR to a folder with room for it", name,
              temporary_folder(), reason);
}

}  // namespace

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
RandomAccessFile::RandomAccessFile(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (!descriptor_.open()) {
    fail("{}: cannot be opened: {}", path_, std::generic_category().message(errno));
  }
  stamp_ = stamp_of(descriptor_.get());
  struct stat status {};
  if (fstat(descriptor_.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    fail("{}: expected a file, got a {}", path_,
         S_ISDIR(status.st_mode) ? "folder" : "pipe or a device");
  }
  size_ = status.st_size;
}

RandomAccessFile RandomAccessFile::temporary(std::string name) {
  std::string path = temporary_folder() + "/surefit-XXXXXX";
  Descriptor descriptor(mkostemp(path.data(), O_CLOEXEC));
  if (!descriptor.open()) cannot_unpack(name);
  unlink(path.c_str());
  return {std::move(name), std::move(descriptor)};
}

void RandomAccessFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_.get(), bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) cannot_unpack(path_);
    bytes.remove_prefix(count);
    size_ += count;
  }
}

void RandomAccessFile::append(InputStream& rest) {
  std::string piece(256 << 10, '\0');
  while (const std::size_t size = rest.read_up_to(piece.data(), piece.size()))
    append({piece.data(), size});
}

void RandomAccessFile::read(std::uint64_t place, void* to, std::size_t size) const {
  std::size_t done = 0;
  while (done < size) {
    const ssize_t count = pread(descriptor_.get(), static_cast<char*>(to) + done, size - done,
                                static_cast<off_t>(place + done));
    if (count > 0) {
      done += count;
    } else if (count == 0) {
      break;
    } else if (errno != EINTR) {
      fail("{}: at byte {}: cannot be read: {}", path_, place + done,
           std::generic_category().message(errno));
    }
  }
  if (stamp_ != 0) require_unchanged(path_, stamp_, stamp_of(descriptor_.get()));
  if (done == size) return;
  fail("{}: at byte {}: the file is cut short: expected {} more bytes", path_, place + done,
       size - done);
}

std::string first_bytes(const std::string& path, std::size_t size) {
  // Even opening a pipe disturbs its writer.
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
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
