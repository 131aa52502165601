#pragma once

// Small files for tests. The encoders follow the formats' descriptions, and share no code with
// Surefit's readers.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "surefit/tensor.h"

namespace surefit::testing {

/// A new folder, removed with all that it holds when the test ends.
class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::string& path() const { return path_; }
  /// Writes a file, making the folders in `name` if need be, and returns its path.
  std::string write(const std::string& name, const std::string& bytes) const;
  /// Writes a ZIP archive of `members`, by name, and returns its path.
  std::string write_zip(const std::string& name, const std::map<std::string, std::string>& members,
                        bool deflate = false) const;

 private:
  std::string path_;
};

std::string read_file(const std::string& path);
std::string gzipped(const std::string& bytes);

/// The values' bytes, in this machine's order.
template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

/// A .npy file of version 1.0 with this Python dictionary as its header.
std::string npy_file(const std::string& header, const std::string& elements);
std::string npy_file(const std::string& descr, const Shape& shape, const std::string& elements,
                     bool fortran_order = false);
std::string npy_file(const Tensor& tensor);

/// `type` is IDX's code, such as 0x08 for unsigned bytes.
std::string idx_file(int type, const Shape& shape, const std::string& elements);

/// Model JSON in the short form. `layers` is what goes between the brackets of the list.
std::string sequential_json(const std::string& layers, const std::string& compile_config = "null");

}  // namespace surefit::testing
