#include "data/table/notation.h"

#include <algorithm>

#include "data/table/looks.h"
#include "io/cell.h"
#include "io/cell_date.h"

namespace surefit {

Notation::Notation(const TableFile& file, const Survey& survey, const TableOptions& options,
                   std::vector<Finding>& findings)
    : file_(file), survey_(survey), options_(options), findings_(findings) {
  for (std::size_t i = 0; i < survey.columns.size(); ++i) {
    const ColumnSurvey& column = survey.columns[i];
    if (column.dates * 2 > column.filled()) {
      has_days_first_ |= column.day_first.proofs > 0;
      has_months_first_ |= column.month_first.proofs > 0;
    } else if (column.mostly_numbers() && !file.is_typed(i)) {
      has_points_ |= column.point.proofs > 0;
      has_commas_ |= column.comma.proofs > 0;
    }
  }
}

// The column's own numbers decide, then the other columns', and then the training set's.
char Notation::decimal_of(std::size_t column, char known) {
  const ColumnSurvey& seen = survey_.columns[column];
  const auto& [line, value] = seen.ambiguous;
  // Whole numbers may stand beside text such as "1,5".
  const bool has_only_commas = seen.comma.proofs > 0 && seen.point.proofs == 0 && line == 0;
  if (file_.is_typed(column) && !has_only_commas) return '.';
  if (options_.decimal != 0) return options_.decimal;
  char decimal = '.';
  if (seen.point.proofs != seen.comma.proofs) {
    decimal = seen.point.proofs > seen.comma.proofs ? '.' : ',';
  } else if (has_points_ != has_commas_) {
    decimal = has_points_ ? '.' : ',';
  } else if (known != 0 && (seen.ambiguous_comma || !file_.is_separated_by(','))) {
    return known;
  } else if (line != 0 && (seen.ambiguous_comma || has_commas_ || file_.is_separated_by(';'))) {
    fail(
        "{}: {}: {} could be {} or {}, and no other number tells which; pass --decimal . or "
        "--decimal ,",
        file_.path(), file_.place(line, column), in_quotes(value),
        parse_number(value, '.').value_or(0), parse_number(value, ',').value_or(0));
  }
  if (line != 0 && value.find(decimal) == value.npos && decimal != known) {
    findings_.push_back(
        {"thousands-assumed", Severity::Warning,
         fmt::format("{}: {}: {} is read as {}, since other numbers have \"{}\" as their decimal "
                     "mark",
                     file_.path(), file_.place(line, column), in_quotes(value),
                     parse_number(value, decimal).value_or(0), decimal),
         "If that is right, --decimal says so. If not, write all numbers in one way."});
  }
  return decimal;
}

DateOrder Notation::date_order_of(std::size_t column, DateOrder known) const {
  const auto order = [](bool is_day_first) {
    return is_day_first ? DateOrder::DayFirst : DateOrder::MonthFirst;
  };
  const ColumnSurvey& seen = survey_.columns[column];
  if (options_.date_order != DateOrder::Unknown) return options_.date_order;
  if (seen.day_first.proofs + seen.month_first.proofs > 0)
    return order(seen.day_first.proofs >= seen.month_first.proofs);
  const auto& [line, value] = seen.ambiguous_date;
  if (line == 0) return DateOrder::Unknown;
  if (known != DateOrder::Unknown) return known;
  if (has_days_first_ != has_months_first_) return order(has_days_first_);
  fail(
      "{}: {}: {} could have the day or the month first, and no other date tells which; pass "
      "--date-order dmy or --date-order mdy",
      file_.path(), file_.place(line, column), in_quotes(value));
}

ColumnPlan Notation::plan(std::size_t column, ColumnEncoding::Kind kind,
                          const ColumnSpelling& known) {
  using enum ColumnEncoding::Kind;
  const ColumnSurvey& seen = survey_.columns[column];
  ColumnPlan planned{.source = column, .kind = kind};
  planned.numeric = kind == Category && seen.numbers > 0 && seen.others + seen.placeholders == 0;
  if (kind == Number || planned.numeric) planned.decimal = decimal_of(column, known.decimal);
  if (kind == Number) {
    planned.unit = common_unit(seen);
    planned.has_commas = seen.has_commas;
  } else if (kind == Date) {
    planned.date_order = date_order_of(column, known.date_order);
  }
  return planned;
}

bool Notation::is_in_time_order(const ColumnPlan& dates) const {
  constexpr std::int64_t kFewestSteps = 9;
  const ColumnSurvey& seen = survey_.columns[dates.source];
  const DateEvidence& read =
      dates.date_order == DateOrder::MonthFirst ? seen.month_first : seen.day_first;
  const auto [against, along] = std::minmax(read.rises, read.falls);
  const double last = read.last.value_or(0);
  const bool is_time_of_day = last >= 0 && last <= kSecondsInDay;
  return !is_time_of_day && along >= kFewestSteps && against * 10 <= along &&
         seen.filled() * 10 >= survey_.rows * 9;
}

}  // namespace surefit
