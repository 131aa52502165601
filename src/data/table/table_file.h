#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/reader.h"
#include "data/tally.h"
#include "io/csv_layout.h"
#include "io/file_stamp.h"

namespace surefit {

/// The rows of a CSV file, or of a converted table, below its header, which can be gone through
/// many times.
class TableFile {
 public:
  /// A row has at least a cell for each column. `number` counts rows of data from 1.
  using RowVisitor = std::function<void(const CsvRow& row, std::int64_t number)>;
  /// For a row of data that has nothing to read.
  using GapVisitor = std::function<void(std::int64_t number, const std::string& problem)>;

  explicit TableFile(const ReadRequest& request);
  ~TableFile();

  const std::string& path() const { return path_; }
  const CsvLayout& layout() const { return layout_; }
  /// All different. A column without a name is "column3", and a second "age" is "age.1".
  const std::vector<std::string>& names() const { return names_; }
  /// The column of that name, or else the only one whose name has the same `name_key`.
  std::optional<std::size_t> find(const std::string& name) const;
  /// The first names, for a message.
  std::string listed_names() const;

  /// Such as: line 3, column "age".
  std::string place(std::int64_t line, std::size_t column) const;

  /// Whether it is a CSV file with that delimiter.
  bool is_separated_by(char delimiter) const {
    return !converted_ && layout_.dialect.delimiter == delimiter;
  }
  /// Whether the column's numbers came as numbers, and not as text that someone wrote.
  bool is_typed(std::size_t column) const;
  /// The column's cells in the first few rows, without the empty ones.
  std::vector<std::string> first_cells(std::size_t column);

  bool labelled() const { return labelled_; }

  /// A row with too few or too many cells is an error, unless the options say to skip it. Without
  /// labels every row counts, and those that are empty or skipped go to `visit_gap`. A blank line
  /// is a row only in a table of one column, and not at its end.
  void for_each_row(const RowVisitor& visit, const GapVisitor& visit_gap = {});
  /// After a pass: if the last row is a sum, later passes leave it out, and this returns true.
  bool leave_out_total();
  /// Those that the last pass skipped.
  const Tally& ragged_rows() const { return ragged_rows_; }
  /// How many rows of the last pass were gaps.
  std::int64_t gaps() const { return gaps_; }
  /// What was assumed and passed over. Complete after one pass.
  void report(std::vector<Finding>& findings) const;

 private:
  class Recording;
  class RowCursor;
  struct Names;

  Utf8Stream open();
  void name_columns();
  const char* row_word() const;
  /// What is wrong with the number of its cells, or nothing.
  std::string misfit(CsvRow& row) const;

  std::string path_;
  std::string charset_;
  std::shared_ptr<const ConvertedTable> converted_;
  bool labelled_;
  bool skips_;
  FileStamp stamp_;
  std::unique_ptr<Recording> pipe_;
  CsvLayout layout_;
  std::vector<std::string> names_;
  std::unique_ptr<Names> index_;
  std::size_t fewest_cells_ = 0;
  std::vector<std::vector<std::string>> first_cells_;  // By column, once they are asked for.
  bool guessed_charset_ = false;
  Tally ragged_rows_;
  Tally repeated_headers_;
  std::int64_t gaps_ = 0;
  std::int64_t total_line_ = 0;  // Of the last row, if it alone looks like a sum.
  std::int64_t left_out_line_ = 0;
};

/// A name without what varies in spelling it: "Sepal length" and "sepal_length" have the same key.
std::string name_key(std::string_view name);

}  // namespace surefit
