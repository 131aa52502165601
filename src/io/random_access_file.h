#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "core/os/file.h"
#include "io/file_stamp.h"

namespace surefit {

class InputStream;

/// A regular file that any number of threads can read at once, each at its own offset.
class RandomAccessFile {
 public:
  /// Throws an InputError that names the file.
  explicit RandomAccessFile(std::string path);
  /// An empty file without a name, in TMPDIR or else /var/tmp, which unlike /tmp is on a disk.
  /// Errors call it `name`.
  static RandomAccessFile temporary(std::string name);
  /// These extend a temporary file. They throw Error, as when the disk is full.
  void append(std::string_view bytes);
  void append(InputStream& rest);

  const std::string& path() const { return path_; }
  /// The size in bytes, without any later changes by other processes.
  std::uint64_t size() const { return size_; }
  /// As it was when the file was opened. A temporary file has none.
  FileStamp stamp() const { return stamp_; }
  /// Reads exactly `size` bytes. Throws if it cannot, or if the file has changed since it was
  /// opened.
  void read(std::uint64_t offset, void* to, std::size_t size) const;

 private:
  RandomAccessFile(std::string path, os::File file)
      : path_(std::move(path)), file_(std::move(file)) {}

  std::string path_;
  os::File file_;
  std::uint64_t size_ = 0;
  FileStamp stamp_ = 0;
};

/// Up to `size` bytes from the start of a regular file. Empty for anything else, and on any error.
std::string first_bytes(const std::string& path, std::size_t size);

}  // namespace surefit
