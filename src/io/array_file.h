#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "core/shape.h"
#include "io/array.h"
#include "io/random_access_file.h"

namespace surefit {

/// A .npy or IDX file whose rows are read one at a time, by any number of threads. One that is
/// gzipped or column-major is first rewritten, piece by piece, as a temporary file.
class ArrayFile {
 public:
  explicit ArrayFile(const std::string& path);

  std::int64_t rows() const { return rows_; }
  /// The type of one row, with the dtype that `read_array` would give.
  const TensorType& row_type() const { return row_type_; }
  void read_row(std::int64_t row, std::byte* to) const;

 private:
  void gather_rows();

  std::unique_ptr<RandomAccessFile> file_;
  std::uint64_t start_ = 0;  // The offset of the first row in `file_`.
  std::int64_t rows_ = 0;
  std::uint64_t row_bytes_ = 0;  // As stored.
  ArrayLayout row_layout_;
  TensorType row_type_;
};

}  // namespace surefit
