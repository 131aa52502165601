#include "data/table/labels.h"

#include <algorithm>
#include <map>

#include "data/table/looks.h"
#include "data/table/rows.h"

namespace surefit {
namespace {

using Kind = ColumnEncoding::Kind;

// How often each number occurs, of the first many thousand different ones.
std::map<double, std::int64_t> count_numbers(TableFile& file, const ColumnPlan& column) {
  constexpr std::size_t kMostCounted = 200'000;
  std::map<double, std::int64_t> counts;
  file.for_each_row([&](const CsvRow& row, std::int64_t) {
    const std::optional<double> number = number_in(row.cells[column.source], column);
    if (number && counts.size() < kMostCounted) ++counts[*number];
  });
  return counts;
}

bool is_named(const TableFile& file, std::size_t column, const std::vector<std::string>& names) {
  return std::ranges::any_of(names,
                             [&](const std::string& name) { return file.find(name) == column; });
}

ColumnPlan plan_only_label(TableFile& file, const ColumnSurvey& seen, Notation& notation,
                           std::size_t column, const DataOptions& options,
                           std::vector<Finding>& findings) {
  if (options.regression || is_named(file, column, options.numeric_columns))
    return notation.plan(column, Kind::Number);
  const bool categorical = is_named(file, column, options.categorical_columns);
  const bool has_quantities = seen.quantities * 20 > seen.numbers;
  if (categorical || !(has_quantities ? looks_like_numbers(seen) : seen.mostly_numbers())) {
    ColumnPlan classes = notation.plan(column, Kind::Category);
    classes.literal = categorical || holds_country_codes(seen);
    return classes;
  }

  ColumnPlan label = notation.plan(column, Kind::Number);
  const bool may_be_classes = has_quantities && (options.classification || seen.bounds > 0);
  if (!may_be_classes && (label.decimal == '.' ? seen.point : seen.comma).fraction) return label;
  if (!options.classification && may_be_amounts(seen)) {
    const std::map<double, std::int64_t> counts = count_numbers(file, label);
    if (looks_like_amounts(counts, file.names()[column])) {
      findings.push_back(
          {"label-amounts", Severity::Info,
           fmt::format("{}: the labels in {} take many values, from {} to {}, and so are amounts",
                       file.path(), in_quotes(file.names()[column]), counts.begin()->first,
                       counts.rbegin()->first),
           "If they are classes, pass --classification."});
      return label;
    }
  }
  // Among many numbers, a rare word is a fault and not a class.
  return {.source = column,
          .kind = Kind::Category,
          .decimal = label.decimal,
          .numeric = (seen.others + seen.placeholders) * 20 <= seen.numbers};
}

}  // namespace

std::vector<ColumnPlan> plan_labels(TableFile& file, const Survey& survey, Notation& notation,
                                    const std::vector<std::size_t>& columns,
                                    const DataOptions& options, std::vector<Finding>& findings) {
  if (columns.size() == 1) {
    return {
        plan_only_label(file, survey.columns[columns[0]], notation, columns[0], options, findings)};
  }
  const auto holds_flags = [&](std::size_t column) {
    return looks_like_flags(survey.columns[column]);
  };
  const bool are_flags = !options.regression && std::ranges::all_of(columns, holds_flags);
  std::vector<ColumnPlan> labels;
  for (const std::size_t column : columns) {
    if (!are_flags && !looks_like_numbers(survey.columns[column])) {
      fail(
          "{}: several labels must all be amounts, or all be yes or no, but column {} holds "
          "classes; train a model of its own for it",
          file.path(), in_quotes(file.names()[column]));
    }
    labels.push_back(notation.plan(column, Kind::Number));
    labels.back().is_flag = are_flags;
  }
  return labels;
}

}  // namespace surefit
