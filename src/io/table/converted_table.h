#pragma once

// A table that does not come as CSV. Its cells are kept as the text that a CSV file would hold, so
// that one reader gives meaning to all.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "io/csv_layout.h"
#include "io/spill.h"
#include "surefit/finding.h"

namespace surefit {

class ConvertedTable {
 public:
  /// Gives the rows in order, each with a cell for every column.
  class Cursor {
   public:
    explicit Cursor(const ConvertedTable& table) : table_(table) {}
    /// Returns false at the end.
    bool next(CsvRow& row);

   private:
    const ConvertedTable& table_;
    std::uint64_t offset_ = 0;
    std::string record_;
  };

  /// A row is added as its cells, in any order, and then `end_row`. A cell that the source holds as
  /// a number is given with a decimal point.
  void add_cell(std::size_t column, std::string_view text, bool is_number = false);
  /// `line` is what messages call the row, and must rise.
  void end_row(std::int64_t line);

  std::size_t width() const;
  std::uint64_t bytes() const { return records_.size() + record_.size(); }
  /// Whether the source holds any of the column's cells as a number.
  bool is_typed(std::size_t column) const { return column < typed_.size() && typed_[column]; }
  /// By `names`, or else found among the first rows as in a CSV file. Errors name `path`.
  CsvLayout layout(const std::string& path, const TableOptions& options) const;

  /// Of the columns, if the source names them apart from its rows.
  std::vector<std::string> names{};
  /// What messages call a row.
  const char* row_word = "row";
  std::vector<Finding> findings{};

 private:
  // For each row, its line and its size; and for each cell that is not empty, its column, its size
  // and its bytes.
  Spill records_;
  std::string record_;
  std::vector<bool> typed_;  // For each column that has a cell.
};

}  // namespace surefit
