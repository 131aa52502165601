#include "data/table/rows.h"

#include <cmath>
#include <limits>

#include "data/fallible_reader.h"
#include "data/text/tokenizer.h"
#include "io/cell.h"
#include "io/cell_date.h"
#include "io/cell_quantity.h"

namespace surefit {
namespace {

using Kind = ColumnEncoding::Kind;

/// A Word is no number or date at all. One that is Misspelt has the other decimal mark, or the
/// other order of day and month.
enum class Problem { None, Missing, Word, Misspelt, TooLarge };

Problem parse_date_cell(const ColumnPlan& column, CellValue& cell) {
  // If the order is unknown, no cell depends on it.
  const bool month_first = column.date_order == DateOrder::MonthFirst;
  if (const auto time =
          parse_date(cell.text, month_first ? DateOrder::MonthFirst : DateOrder::DayFirst)) {
    cell.number = *time;
    return Problem::None;
  }
  if (is_missing_number(cell.text)) return Problem::Missing;
  return parse_date(cell.text, month_first ? DateOrder::DayFirst : DateOrder::MonthFirst)
             ? Problem::Misspelt
             : Problem::Word;
}

Problem parse_quantity_cell(const ColumnPlan& column, CellValue& cell) {
  if (column.is_flag || is_true_or_false(cell.text)) {
    const std::optional<bool> truth = parse_truth(cell.text);
    cell.number = truth == true ? 1 : 0;
    return truth ? Problem::None : Problem::Word;
  }
  const std::optional<Quantity> quantity = split_quantity(cell.text);
  const std::optional<double> ratio =
      quantity ? unit_ratio(quantity->unit, column.unit) : std::nullopt;
  if (!quantity || !ratio) return Problem::Word;
  const std::optional<double> number = parse_number(quantity->digits, column.decimal);
  if (!number) return Problem::Misspelt;
  cell.number = *number * quantity->factor * *ratio;
  cell.bound = quantity->bound;
  return Problem::None;
}

Problem parse(std::string_view text, const ColumnPlan& column, CellValue& cell) {
  cell = {.text = text};
  if (text.empty()) return Problem::Missing;
  if (column.kind == Kind::Text || column.kind == Kind::Image) return Problem::None;
  if (column.kind == Kind::Date) return parse_date_cell(column, cell);
  if (column.kind == Kind::Category && !column.numeric) {
    return !column.literal && is_missing(text) ? Problem::Missing : Problem::None;
  }
  if (const std::optional<double> number = parse_number(text, column.decimal)) {
    cell.number = *number;
  } else if (column.literal) {
    return Problem::None;
  } else if (is_missing_number(text)) {
    return Problem::Missing;
  } else if (column.kind == Kind::Category) {
    return is_number(text) ? Problem::Misspelt : Problem::Word;
  } else if (const Problem problem = parse_quantity_cell(column, cell); problem != Problem::None) {
    return problem;
  }
  const bool fits = std::abs(cell.number) <= std::numeric_limits<float>::max();
  return fits || column.kind == Kind::Category ? Problem::None : Problem::TooLarge;
}

std::string describe(Problem problem, const ColumnPlan& column, std::string_view text) {
  if (text.empty()) return "the value is missing";
  const std::string value = in_quotes(text);
  if (problem == Problem::Missing) return value + " stands for a missing value";
  if (problem == Problem::TooLarge) return value + " is too large for float32";
  if (column.kind == Kind::Date) {
    if (problem == Problem::Word) return "expected a date, got " + value;
    return fmt::format("expected the {} first, got {}",
                       column.date_order == DateOrder::MonthFirst ? "month" : "day", value);
  }
  if (problem == Problem::Misspelt)
    return fmt::format("expected \"{}\" as the decimal mark, got {}", column.decimal, value);
  if (column.is_flag) return "expected yes or no, got " + value;
  return fmt::format("expected a number{}, got {}",
                     column.unit.empty() ? "" : " in " + in_quotes(column.unit), value);
}

class SampleParser {
 public:
  SampleParser(const TableFile& file, const TablePlan& plan, OnBadSample on_bad)
      : file_(file), plan_(plan), on_bad_(on_bad), gaps_(plan.inputs.size()) {}

  // Returns false if the row is skipped, or has nothing to predict from.
  bool parse_row(const CsvRow& row, RowValues& values) {
    faults_.clear();
    line_ = row.line;
    for (std::size_t i = 0; i < plan_.labels.size(); ++i) {
      if (!take(row, plan_.labels[i], values.labels[i], true)) return leave_out();
    }
    for (std::size_t i = 0; i < plan_.inputs.size(); ++i) {
      if (!take(row, plan_.inputs[i], values.inputs[i], false)) return leave_out();
    }
    if (!file_.labelled() && faults_.size() == plan_.inputs.size()) return false;
    for (const Fault& fault : faults_) {
      if (on_bad_ == OnBadSample::Auto && fault.problem == Problem::Missing) {
        ++gaps_[fault.column - plan_.inputs.data()];
      } else {
        filled_.add(explain(fault));
      }
    }
    return true;
  }

  // Of the last row, if it was not kept.
  std::string problem() const { return explain(faults_.front()); }
  const Tally& skipped() const { return skipped_; }
  const Tally& filled() const { return filled_; }

  void report_gaps(std::vector<Finding>& findings) const {
    for (const bool are_expected : {true, false}) {
      Tally columns;
      for (std::size_t i = 0; i < gaps_.size(); ++i) {
        if (gaps_[i] == 0 || plan_.inputs[i].expects_gaps != are_expected) continue;
        columns.add(
            fmt::format("{} in {}", gaps_[i], in_quotes(file_.names()[plan_.inputs[i].source])));
      }
      if (columns.count() == 0) continue;
      findings.push_back(
          {"missing-values", are_expected ? Severity::Info : Severity::Warning,
           fmt::format("{}: filled the missing values{}: {}", file_.path(),
                       are_expected ? "" : " with the training set's means", columns.examples()),
           "To leave such rows out, pass --on-bad-sample skip."});
    }
  }

 private:
  struct Fault {
    Problem problem;
    const ColumnPlan* column;
    std::string_view text;
  };

  std::string explain(const Fault& fault) const {
    return file_.place(line_, fault.column->source) + ": " +
           describe(fault.problem, *fault.column, fault.text);
  }

  bool leave_out() {
    if (file_.labelled()) skipped_.add(explain(faults_.back()));
    return false;
  }

  // Returns false if the row is to be left out.
  bool take(const CsvRow& row, const ColumnPlan& column, CellValue& cell, bool is_label) {
    const Problem problem = parse(row.cells[column.source], column, cell);
    if (problem == Problem::None) return true;
    cell.missing = true;
    cell.is_word = problem != Problem::Missing;
    faults_.push_back({problem, &column, cell.text});
    if (on_bad_ == OnBadSample::Skip) return false;
    const bool can_be_filled = !is_label && column.kind != Kind::Image;
    if (on_bad_ != OnBadSample::Fail && problem == Problem::Missing) return can_be_filled;
    if (can_be_filled && on_bad_ == OnBadSample::Fill) return true;
    if (on_bad_ == OnBadSample::Auto && can_be_filled && column.takes_words &&
        problem != Problem::Misspelt)
      return true;

    const bool may_be_category =
        problem == Problem::Word || (column.kind == Kind::Category && !cell.text.empty());
    fail("{}: {}. Correct it, or pass --on-bad-sample skip{}{}", file_.path(),
         explain(faults_.back()), is_label ? " (a label cannot be filled)" : " or fill",
         may_be_category ? "; if it is a category, name the column with --categorical" : "");
  }

  const TableFile& file_;
  const TablePlan& plan_;
  OnBadSample on_bad_;
  Tally skipped_;
  Tally filled_;
  std::vector<std::int64_t> gaps_;  // For each input.
  // Of the last row.
  std::int64_t line_ = 0;
  std::vector<Fault> faults_;
};

}  // namespace

std::vector<Finding> for_each_sample(
    TableFile& file, const TablePlan& plan, OnBadSample on_bad,
    const std::function<void(const RowValues&)>& visit,
    const std::function<void(const RowValues&)>& visit_unreadable) {
  SampleParser parser(file, plan, on_bad);
  RowValues values{std::vector<CellValue>(plan.inputs.size()),
                   std::vector<CellValue>(plan.labels.size())};
  if (!file.labelled()) {
    for (const std::size_t column : plan.ids) values.ids.emplace_back(file.names()[column], "");
  }
  std::int64_t kept = 0;
  Tally unreadable;
  const auto add_unreadable = [&](const std::string& problem) {
    unreadable.add(problem);
    if (visit_unreadable) visit_unreadable(values);
  };
  const auto visit_row = [&](const CsvRow& row, std::int64_t number) {
    values.line = row.line;
    values.number = number;
    for (std::size_t i = 0; i < values.ids.size(); ++i)
      values.ids[i].second = row.cells[plan.ids[i]];
    if (parser.parse_row(row, values)) {
      visit(values);
      ++kept;
    } else if (!file.labelled()) {
      add_unreadable(parser.problem());
    }
  };
  file.for_each_row(visit_row, [&](std::int64_t number, const std::string& problem) {
    values.number = number;
    for (auto& [name, id] : values.ids) id.clear();
    add_unreadable(problem);
  });
  if (kept + unreadable.count() == 0)
    fail("{}: every row was skipped: {}", file.path(), parser.skipped().examples());

  std::vector<Finding> findings;
  if (unreadable.count() > 0) {
    findings.push_back(unreadable_finding(file.path(), unreadable.count(),
                                          kept + unreadable.count(), unreadable.examples()));
  }
  const auto report = [&](const char* id, const Tally& tally, const std::string& what) {
    if (tally.count() == 0) return;
    const bool lack_labels = &tally == &parser.skipped() && on_bad != OnBadSample::Skip;
    findings.push_back(
        {id, Severity::Warning,
         fmt::format("{}: {} {}: {}", file.path(), tally.count(), what, tally.examples()),
         lack_labels ? "To learn from these rows too, complete them."
                     : "Correct the file, or train a new model without a column that has many "
                       "faults (--ignore)."});
  };
  const std::string skipped = fmt::format(
      "of {} rows were skipped", kept + file.ragged_rows().count() + parser.skipped().count());
  report("samples-skipped", file.ragged_rows(), skipped);
  report("samples-skipped", parser.skipped(), skipped);
  report("samples-filled", parser.filled(), "of the cells were filled");
  parser.report_gaps(findings);
  return findings;
}

std::optional<double> number_in(std::string_view text, const ColumnPlan& column) {
  CellValue cell;
  return parse(text, column, cell) == Problem::None ? std::optional(cell.number) : std::nullopt;
}

std::string_view category_of(const CellValue& cell, const ColumnPlan& column,
                             std::string& storage) {
  // Leading zeros are kept, as postal codes need, and so are the digits of 1.10.
  const bool respelt = column.numeric &&
                       cell.text.find_first_not_of("0123456789") != cell.text.npos &&
                       cell.number == std::trunc(cell.number) && std::abs(cell.number) < 1e15 &&
                       is_number(cell.text);
  if (respelt) return storage = std::to_string(static_cast<std::int64_t>(cell.number));
  if (is_ascii(cell.text)) return cell.text;
  storage = composed(cell.text);
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
  std::size_t end = 0;
  for (std::size_t at = 0; at < storage.size(); ++at) {
    const bool is_space = std::string_view(storage).substr(at).starts_with(kNoBreakSpace);
    storage[end++] = is_space ? ' ' : storage[at];
    at += is_space;
  }
  storage.resize(end);
  return storage;
}

std::int32_t find_category(const StringIndex& values, std::string_view value) {
  std::int32_t number = values.find(value);
  if (number >= 0 || !is_true_or_false(value)) return number;
  for (const std::string_view spelling : {"true", "True", "TRUE", "false", "False", "FALSE"}) {
    if (number < 0 && spelling.size() == value.size()) number = values.find(spelling);
  }
  return number;
}

}  // namespace surefit
