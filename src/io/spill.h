#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "io/random_access_file.h"

namespace surefit {

/// Bytes that are appended, and then read anywhere by any number of threads. Beyond the first
/// megabyte they go to a temporary file without a name, which no crash can leave behind.
class Spill {
 public:
  std::uint64_t size() const { return written() + pending_.size(); }
  void append(const void* bytes, std::size_t size);
  void read(std::uint64_t offset, void* to, std::size_t size) const;

 private:
  std::uint64_t written() const { return file_ ? file_->size() : 0; }

  std::optional<RandomAccessFile> file_;
  std::string pending_;  // What follows the bytes in the file.
};

}  // namespace surefit
