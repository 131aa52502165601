#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace surefit {

/// A regular file that any number of threads read at once, each at its own place.
class RandomAccessFile {
 public:
  /// Throws an InputError that names the file.
  explicit RandomAccessFile(std::string path);
  RandomAccessFile(RandomAccessFile&& other) noexcept;
  RandomAccessFile& operator=(RandomAccessFile&&) = delete;
  ~RandomAccessFile();

  const std::string& path() const { return path_; }
  /// In bytes, when it was opened.
  std::uint64_t size() const { return size_; }
  /// Reads exactly `size` bytes, or throws.
  void read(std::uint64_t place, void* to, std::size_t size) const;
  /// The whole file in memory, which may outlive this object. Writes to it never reach the file.
  /// Null if the file system cannot map it.
  std::shared_ptr<std::byte> map() const;

 private:
  std::string path_;
  int descriptor_;
  std::uint64_t size_ = 0;
};

/// Up to `size` bytes from the start of a regular file. Empty for anything else, and on any error.
std::string first_bytes(const std::string& path, std::size_t size);

}  // namespace surefit
