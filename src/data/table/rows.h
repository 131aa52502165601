#pragma once

// A table's rows as values, with each missing or malformed cell dealt with as the options say.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "data/table/columns.h"

namespace surefit {

struct CellValue {
  std::string_view text;
  double number = 0;  ///< Of a Number, or of a Category that is numeric.
  bool missing = false;
};

struct RowValues {
  std::vector<CellValue> inputs;
  CellValue label;
  std::int64_t line = 0;
  std::int64_t number = 0;
};

/// Goes through the rows that are not skipped, and returns what was skipped and filled. Only cells
/// that are to be filled are `missing`. With labels, it throws if no row is left. Without, the
/// number of each row that is skipped, or has no value at all, goes to `visit_unreadable`.
std::vector<Finding> for_each_sample(
    TableFile& file, const TablePlan& plan, OnBadSample on_bad,
    const std::function<void(const RowValues&)>& visit,
    const std::function<void(std::int64_t number)>& visit_unreadable = {});

/// The one spelling of a category or class: NFC, plain spaces, and 1 for 1.0. It may lie in
/// `storage`.
std::string_view category_of(const CellValue& cell, const ColumnPlan& column, std::string& storage);

}  // namespace surefit
