#pragma once

// The safetensors format: the size of a header as 8 little-endian bytes, the header as JSON, and
// then the tensors' row-major bytes without gaps.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/shape.h"
#include "io/atomic_file.h"
#include "io/random_access_file.h"

namespace surefit {

/// Opening one checks its header, of at most 16 MiB, against the file's size. Tensors are read one
/// at a time, when they are asked for.
class SafetensorsFile {
 public:
  explicit SafetensorsFile(const std::string& path);

  const std::string& path() const { return file_.path(); }
  /// Sorted.
  std::vector<std::string> names() const;
  bool has(const std::string& name) const { return entries_.contains(name); }
  const Shape& shape(const std::string& name) const { return entries_.at(name).shape; }
  /// Throws if the tensor's dtype is one that Surefit lacks.
  Tensor read(const std::string& name) const;

 private:
  struct Entry {
    std::string code;  ///< Such as "F32".
    std::optional<DType> dtype;
    Shape shape;
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
  };

  std::string read_header();
  void check_places() const;

  RandomAccessFile file_;
  std::uint64_t data_ = 0;  ///< Where the tensors start.
  std::map<std::string, Entry> entries_;
};

/// A tensor that is made when its turn comes, so that only one is in memory at a time.
struct TensorToSave {
  std::string name;
  TensorType type;
  std::function<Tensor()> make;  ///< On the CPU.
};

/// Does not commit the file.
void write_safetensors(AtomicFile& file, std::vector<TensorToSave> tensors);

}  // namespace surefit
