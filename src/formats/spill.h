#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace surefit {

/// Bytes that are appended, and then read anywhere by any number of threads. Beyond the first
/// megabyte they go to a temporary file without a name, which no crash can leave behind.
class Spill {
 public:
  Spill() = default;
  Spill(const Spill&) = delete;
  Spill& operator=(const Spill&) = delete;
  ~Spill();

  std::uint64_t size() const { return written_ + pending_.size(); }
  void append(const void* bytes, std::size_t size);
  void read(std::uint64_t place, void* to, std::size_t size) const;

 private:
  void create_file();
  void flush();

  int descriptor_ = -1;
  std::string folder_;
  std::uint64_t written_ = 0;
  std::string pending_;  // What follows the bytes in the file.
};

}  // namespace surefit
