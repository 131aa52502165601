#pragma once

// A table's rows as values, with each missing or malformed cell dealt with as the options say.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "data/table/plan.h"
#include "data/table/table_file.h"
#include "data/text/string_index.h"

namespace surefit {

struct CellValue {
  std::string_view text;
  double number = 0;  ///< Of a Number, a Date, or a Category that is numeric.
  int bound = 0;      ///< Of a Number: -1 for "<5", and 1 for ">5".
  bool missing = false;
  bool is_word = false;  ///< Whether it is missing as it is not a number or a date.
};

struct RowValues {
  std::vector<CellValue> inputs;
  std::vector<CellValue> labels;
  NamedCells ids;
  std::int64_t line = 0;
  std::int64_t number = 0;
};

/// Goes through the rows that are not skipped, and returns what was skipped and filled. Only cells
/// that are to be filled are `missing`. With labels, it throws if no row is left. Without, each row
/// that is skipped, or has no value at all, goes to `visit_unreadable` with its number and ids.
std::vector<Finding> for_each_sample(
    TableFile& file, const TablePlan& plan, OnBadSample on_bad,
    const std::function<void(const RowValues&)>& visit,
    const std::function<void(const RowValues&)>& visit_unreadable = {});

/// The value of a Number's cell, in the column's unit.
std::optional<double> number_in(std::string_view text, const ColumnPlan& column);

/// The one spelling of a category or class: NFC, plain spaces, and 1 for 1.0. It may lie in
/// `storage`.
std::string_view category_of(const CellValue& cell, const ColumnPlan& column, std::string& storage);

/// The number of `value` among `values`, or -1. True, TRUE and true are the same.
std::int32_t find_category(const StringIndex& values, std::string_view value);

}  // namespace surefit
