#pragma once

// Which of a file's columns are read, and as what.

#include <cstddef>
#include <optional>
#include <vector>

#include "data/reader.h"
#include "data/table/survey.h"

namespace surefit {

struct ColumnPlan {
  std::size_t source = 0;  ///< The file's column.
  /// Classes are a Category.
  ColumnEncoding::Kind kind = ColumnEncoding::Kind::Number;
  char decimal = '.';
  bool numeric = false;  ///< Of a Category: whether its values must be numbers.
  bool literal = false;  ///< Of a Category: whether "NA" and its like are values.
};

struct TablePlan {
  std::vector<ColumnPlan> inputs;  ///< In the order of the Encoding's columns.
  std::optional<ColumnPlan> label;
};

/// Finds the columns of the request's Encoding in the file. Without one, chooses by the options
/// and by what each column holds.
TablePlan plan_columns(const TableFile& file, const Survey& survey, const ReadRequest& request,
                       std::vector<Finding>& findings);

}  // namespace surefit
