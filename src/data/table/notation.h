#pragma once

// How a column's numbers and dates are written: the decimal mark, the unit, and the order of day
// and month. What no cell settles is an error, never a guess.

#include <vector>

#include "data/table/plan.h"
#include "data/table/survey.h"

namespace surefit {

class Notation {
 public:
  Notation(const TableFile& file, const Survey& survey, const TableOptions& options,
           std::vector<Finding>& findings);

  /// The plan to read the column as `kind`. `known` is how the training set wrote it.
  ColumnPlan plan(std::size_t column, ColumnEncoding::Kind kind, const ColumnSpelling& known = {});
  char decimal_of(std::size_t column, char known = 0);
  /// Whether the rows run from early to late by these dates, or back, with few exceptions.
  bool is_in_time_order(const ColumnPlan& dates) const;

 private:
  DateOrder date_order_of(std::size_t column, DateOrder known) const;

  const TableFile& file_;
  const Survey& survey_;
  const TableOptions& options_;
  std::vector<Finding>& findings_;
  // What all the file's columns show.
  bool has_points_ = false;
  bool has_commas_ = false;
  bool has_days_first_ = false;
  bool has_months_first_ = false;
};

}  // namespace surefit
