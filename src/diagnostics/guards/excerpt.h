#pragma once

// A few rows and columns of the data, read where they lie. Its cost does not grow with the data.

#include <cstdint>
#include <span>
#include <vector>

#include "train/step_function.h"

namespace surefit::guards {

using Indices = std::vector<std::int64_t>;

/// The number of values in a row. 0 for an array that is undefined or empty.
std::int64_t row_width(const Tensor& array);

/// Chooses up to `wanted` rows, in order and spread over the data. On a GPU they form a few ranges
/// of bounded size, because each range costs a copy.
Indices spread_rows(const Rows& rows, std::int64_t wanted);
/// The first `wanted` rows, or all if there are fewer.
Indices leading_rows(const Rows& rows, std::int64_t wanted);
/// All columns if there are at most `wanted`, and else about that many in runs of a cache line.
Indices spread_columns(std::int64_t width, std::int64_t wanted);

/// A copy of these rows on the host.
Tensor rows_at(const Tensor& array, std::span<const std::int64_t> rows);

/// Chosen rows and columns of an array, each of whose rows is flattened.
class Excerpt {
 public:
  Excerpt(const Tensor& array, std::span<const std::int64_t> rows,
          std::span<const std::int64_t> columns);
  /// With every column.
  Excerpt(const Tensor& array, std::span<const std::int64_t> rows);

  std::int64_t rows() const { return rows_; }
  std::int64_t columns() const { return columns_; }
  double at(std::int64_t row, std::int64_t column) const {
    return values_[row * columns_ + column];
  }
  std::span<const double> row(std::int64_t row) const {
    return std::span(values_).subspan(row * columns_, columns_);
  }
  std::vector<double> column(std::int64_t column) const;

 private:
  std::int64_t rows_;
  std::int64_t columns_;
  std::vector<double> values_;
};

}  // namespace surefit::guards
