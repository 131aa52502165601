#pragma once

// How a CSV file is written, and where its table starts.

#include <cstdint>
#include <string>
#include <vector>

#include "io/csv.h"
#include "surefit/data_options.h"

namespace surefit {

struct CsvLayout {
  CsvDialect dialect;
  /// The header's cell for each column. A name may be empty, and all are if there is no header.
  std::vector<std::string> names;
  bool has_header = false;
  std::int64_t first_line = 1;  ///< The line of the header, or else of the first row.
  /// As `first_line`, unless a table without a header or titles starts with empty rows.
  std::int64_t start_line = 1;
  /// The first cell of each row that was passed over above the table.
  std::vector<std::string> titles;
};

/// Reads the start of `text` to settle what `options` leave open. Throws if there is no table.
/// A first row of `sole_name` alone makes it a table of one column.
CsvLayout detect_layout(Utf8Stream& text, const TableOptions& options,
                        std::string_view sole_name = {});

}  // namespace surefit
