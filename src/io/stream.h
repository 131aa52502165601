#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "core/errors.h"

namespace surefit {

/// The most bytes that one byte of deflated data can expand to.
constexpr std::uint64_t kMaxDeflateRatio = 1032;

/// The bytes of a file, or of an archive's member, after decompression. Read once, front to back.
class InputStream {
 public:
  virtual ~InputStream() = default;
  InputStream(const InputStream&) = delete;
  InputStream& operator=(const InputStream&) = delete;

  /// How errors refer to the stream.
  const std::string& name() const { return name_; }
  std::uint64_t offset() const { return offset_; }
  /// An upper bound on the bytes that are left. Readers check the sizes in a header against it.
  std::uint64_t most_left() const { return offset_ < limit_ ? limit_ - offset_ : 0; }

  /// Whether these are the very bytes of a regular file, whose path is `name()`.
  virtual bool is_plain_file() const { return false; }

  /// Reads `size` bytes, or fewer if the stream ends first, and returns how many.
  std::size_t read_up_to(void* to, std::size_t size);
  /// Reads exactly `size` bytes. `what` says in the error what they were to be.
  void read(void* to, std::size_t size, std::string_view what);
  /// All that is left. Throws if that is more than `max_bytes`.
  std::string read_rest(std::uint64_t max_bytes);
  /// Throws unless nothing is left. Checksums lie at the end, so this is what verifies them.
  void expect_end(std::string_view after);

  /// Throws an InputError about the byte at `at`.
  template <class... Args>
  [[noreturn]] void fail_at(std::uint64_t at, fmt::format_string<Args...> format,
                            Args&&... args) const {
    fail("{}: at byte {}: {}", name_, at, fmt::format(format, std::forward<Args>(args)...));
  }

 protected:
  InputStream(std::string name, std::uint64_t limit) : name_(std::move(name)), limit_(limit) {}

 private:
  /// Returns 0 only at the end. `size` is positive and fits an int.
  virtual std::size_t read_some(void* to, std::size_t size) = 0;

  std::string name_;
  std::uint64_t limit_;
  std::uint64_t offset_ = 0;
};

/// Opens a file or a pipe. Gzipped contents are decompressed, whatever the file's name.
std::unique_ptr<InputStream> open_file(const std::string& path);

/// Bytes from a file as they can be shown in a message: shortened, with escapes for all but text.
std::string printable(std::string_view bytes, std::size_t longest = 60);

}  // namespace surefit
