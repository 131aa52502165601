#include "data/table/rows.h"

#include <cmath>
#include <limits>

#include "data/fallible_reader.h"
#include "data/text/tokenizer.h"
#include "io/cell.h"

namespace surefit {
namespace {

using Kind = ColumnEncoding::Kind;

enum class Problem { None, Missing, NotNumber, TooLarge };

Problem parse(std::string_view text, const ColumnPlan& column, CellValue& cell) {
  cell = {.text = text};
  if (text.empty()) return Problem::Missing;
  if (column.kind == Kind::Text) return Problem::None;
  if (column.kind == Kind::Category && !column.numeric) {
    return !column.literal && is_missing(text) ? Problem::Missing : Problem::None;
  }
  const std::optional<double> number = parse_number(text, column.decimal);
  if (!number) {
    if (column.literal) return Problem::None;
    return is_missing_number(text) ? Problem::Missing : Problem::NotNumber;
  }
  cell.number = *number;
  const bool fits = std::abs(*number) <= std::numeric_limits<float>::max();
  return fits || column.kind == Kind::Category ? Problem::None : Problem::TooLarge;
}

class SampleParser {
 public:
  SampleParser(const TableFile& file, const TablePlan& plan, OnBadSample on_bad)
      : file_(file), plan_(plan), on_bad_(on_bad) {}

  // Returns false if the row is skipped, or has nothing to predict from.
  bool parse_row(const CsvRow& row, RowValues& values) {
    problems_.clear();
    bool is_kept = true;
    for (std::size_t i = 0; is_kept && i < plan_.inputs.size(); ++i) {
      is_kept = take(row, plan_.inputs[i], values.inputs[i]);
    }
    is_kept = is_kept && (!plan_.label || take(row, *plan_.label, values.label));
    if (!file_.labelled() && !problems_.empty() &&
        (!is_kept || problems_.size() == plan_.inputs.size()))
      return false;
    for (const std::string& problem : problems_) bad_.add(problem);
    return is_kept;
  }

  // Of the last row, if it was not kept.
  const std::string& problem() const { return problems_.front(); }
  const Tally& bad() const { return bad_; }

 private:
  bool take(const CsvRow& row, const ColumnPlan& column, CellValue& cell) {
    const Problem problem = parse(row.cells[column.source], column, cell);
    if (problem == Problem::None) return true;
    handle(problem, row.line, column, cell.text);
    cell.missing = true;
    return on_bad_ == OnBadSample::Fill;
  }

  void handle(Problem problem, std::int64_t line, const ColumnPlan& column, std::string_view text) {
    const std::string what =
        fmt::format("line {}, column {}: {}", line, in_quotes(file_.names()[column.source]),
                    describe(problem, column, text));
    const bool is_label = plan_.label && &column == &*plan_.label;
    if (on_bad_ == OnBadSample::Skip || (on_bad_ == OnBadSample::Fill && !is_label)) {
      problems_.push_back(what);
      return;
    }
    const bool may_be_category =
        problem == Problem::NotNumber || (column.kind == Kind::Category && !text.empty());
    fail("{}: {}. Correct it, or pass --on-bad-sample skip{}{}", file_.path(), what,
         is_label ? " (a label cannot be filled)" : " or fill",
         may_be_category ? "; if it is a category, name the column with --categorical" : "");
  }

  static std::string describe(Problem problem, const ColumnPlan& column, std::string_view text) {
    if (text.empty()) return "the value is missing";
    const std::string value = in_quotes(text);
    if (problem == Problem::Missing) return value + " stands for a missing value";
    if (problem == Problem::TooLarge) return value + " is too large for float32";
    if (!is_number(text)) return "expected a number, got " + value;
    return fmt::format("expected \"{}\" as the decimal mark, got {}", column.decimal, value);
  }

  const TableFile& file_;
  const TablePlan& plan_;
  OnBadSample on_bad_;
  Tally bad_;
  std::vector<std::string> problems_;  // Of the last row.
};

}  // namespace

std::vector<Finding> for_each_sample(TableFile& file, const TablePlan& plan, OnBadSample on_bad,
                                     const std::function<void(const RowValues&)>& visit,
                                     const std::function<void(std::int64_t)>& visit_unreadable) {
  SampleParser parser(file, plan, on_bad);
  RowValues values{.inputs = std::vector<CellValue>(plan.inputs.size())};
  std::int64_t kept = 0;
  Tally unreadable;
  const auto visit_gap = [&](std::int64_t number, const std::string& problem) {
    unreadable.add(problem);
    if (visit_unreadable) visit_unreadable(number);
  };
  const auto visit_row = [&](const CsvRow& row, std::int64_t number) {
    if (parser.parse_row(row, values)) {
      values.line = row.line;
      values.number = number;
      visit(values);
      ++kept;
    } else if (!file.labelled()) {
      visit_gap(number, parser.problem());
    }
  };
  file.for_each_row(visit_row, visit_gap);
  const Tally& bad = parser.bad();
  if (kept + unreadable.count() == 0)
    fail("{}: every row was skipped: {}", file.path(), bad.examples());

  std::vector<Finding> findings;
  if (unreadable.count() > 0) {
    findings.push_back(unreadable_finding(file.path(), unreadable.count(),
                                          kept + unreadable.count(), unreadable.examples()));
  }
  const auto report = [&](const char* id, const Tally& tally, const std::string& what) {
    if (tally.count() == 0) return;
    findings.push_back(
        {id, Severity::Warning,
         fmt::format("{}: {} {}: {}", file.path(), tally.count(), what, tally.examples()),
         "Correct the file, or train a new model without a column that has many faults "
         "(--ignore)."});
  };
  const std::string skipped =
      fmt::format("of {} rows were skipped", kept + file.ragged_rows().count() +
                                                 (on_bad == OnBadSample::Skip ? bad.count() : 0));
  report("samples-skipped", file.ragged_rows(), skipped);
  if (on_bad == OnBadSample::Skip) {
    report("samples-skipped", bad, skipped);
  } else {
    report("samples-filled", bad, "of the cells were filled");
  }
  return findings;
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

}  // namespace surefit
