#include "data/table/columns.h"

#include <algorithm>
#include <set>

#include "io/cell.h"

namespace surefit {
namespace {

using Kind = ColumnEncoding::Kind;
using Columns = std::set<std::size_t>;

// With fewer rows, values may all differ by chance.
constexpr std::int64_t kRowsToTellIds = 20;

bool is_among(const std::string& key, std::initializer_list<std::string_view> keys) {
  return std::ranges::find(keys, key) != keys.end();
}

bool looks_like_text(const ColumnSurvey& column, const std::string& name) {
  const ColumnSurvey::Sample& sample = column.sample;
  const bool varied = sample.distinct * 2 > sample.cells;
  return static_cast<double>(sample.words) >
             (varied ? 2.5 : 10) * static_cast<double>(sample.cells) ||
         is_among(name_key(name), {"text", "review", "sentence", "tweet"});
}

class Planner {
 public:
  Planner(const TableFile& file, const Survey& survey, const ReadRequest& request,
          std::vector<Finding>& findings)
      : file_(file),
        survey_(survey),
        request_(request),
        options_(request.options),
        findings_(findings) {
    for (const ColumnSurvey& column : survey.columns) {
      if (!column.mostly_numbers()) continue;
      file_has_points_ |= column.point.proofs > 0;
      file_has_commas_ |= column.comma.proofs > 0;
    }
  }

  TablePlan choose();
  TablePlan match(const Encoding& encoding);
  TablePlan match_tokenizer(const Encoding& encoding);

 private:
  std::string name(std::size_t column) const { return in_quotes(file_.names()[column]); }
  bool is_unnamed(std::size_t column) const { return file_.layout().names[column].empty(); }
  // What a delimiter at the end of each line leaves.
  bool is_void(std::size_t column) const {
    return is_unnamed(column) && survey_.columns[column].empty == survey_.rows;
  }
  void note(const char* id, Severity severity, const std::string& what, const char* fix) {
    findings_.push_back({id, severity, file_.path() + ": " + what, fix});
  }

  std::size_t require(const std::string& wanted, std::string_view purpose) const;
  Columns require_all(const std::vector<std::string>& wanted, std::string_view purpose) const;
  char decimal_of(std::size_t column);
  ColumnPlan plan(std::size_t column, Kind kind);
  std::optional<std::size_t> choose_label(const Columns& ignored);
  ColumnPlan plan_label(std::size_t column, bool categorical);
  std::optional<Kind> judge(std::size_t column, bool alone);
  void warn_of_row_numbers(std::size_t column);
  void report_kinds(const TablePlan& table);
  std::vector<std::size_t> locate(const Encoding& encoding);
  ColumnPlan plan_known(std::size_t column, Kind kind, const std::vector<std::string>& values);
  ColumnPlan plan_known_label(std::size_t column, const Encoding& encoding);
  std::vector<std::size_t> text_candidates(const Columns& unread, bool lenient) const;
  void warn_of_wordy_name(std::size_t column);
  std::size_t only_text(const Columns& unread) const;

  const TableFile& file_;
  const Survey& survey_;
  const ReadRequest& request_;
  const DataOptions& options_;
  std::vector<Finding>& findings_;
  bool file_has_points_ = false;
  bool file_has_commas_ = false;
};

std::size_t Planner::require(const std::string& wanted, std::string_view purpose) const {
  if (const auto column = file_.find(wanted)) return *column;
  fail("{}: there is no column {} {}; the columns are {}{}", file_.path(), in_quotes(wanted),
       purpose, file_.listed_names(),
       file_.layout().has_header ? " (if that row is data, pass --no-header)"
                                 : " (if the first row names them, pass --header)");
}

Columns Planner::require_all(const std::vector<std::string>& wanted,
                             std::string_view purpose) const {
  Columns columns;
  for (const std::string& each : wanted) columns.insert(require(each, purpose));
  return columns;
}

// The column's own numbers decide, and failing that the other columns'.
char Planner::decimal_of(std::size_t column) {
  if (options_.table.decimal != 0) return options_.table.decimal;
  const ColumnSurvey& seen = survey_.columns[column];
  const auto& [line, value] = seen.ambiguous;
  char decimal = '.';
  if (seen.point.proofs != seen.comma.proofs) {
    decimal = seen.point.proofs > seen.comma.proofs ? '.' : ',';
  } else if (file_has_points_ != file_has_commas_) {
    decimal = file_has_points_ ? '.' : ',';
  } else if (line != 0 && (seen.ambiguous_comma || file_has_commas_ ||
                           file_.layout().dialect.delimiter == ';')) {
    fail(
        "{}: line {}, column {}: {} could be {} or {}, and no other number tells which; pass "
        "--decimal . or --decimal ,",
        file_.path(), line, name(column), in_quotes(value), parse_number(value, '.').value_or(0),
        parse_number(value, ',').value_or(0));
  }
  if (line != 0 && value.find(decimal) == value.npos) {
    note("thousands-assumed", Severity::Warning,
         fmt::format("line {}, column {}: {} is read as {}, since other numbers have \"{}\" as "
                     "their decimal mark",
                     line, name(column), in_quotes(value), parse_number(value, decimal).value_or(0),
                     decimal),
         "If that is right, --decimal says so. If not, write all numbers in one way.");
  }
  return decimal;
}

ColumnPlan Planner::plan(std::size_t column, Kind kind) {
  const ColumnSurvey& seen = survey_.columns[column];
  const bool numeric =
      kind == Kind::Category && seen.numbers > 0 && seen.others + seen.placeholders == 0;
  return {.source = column,
          .kind = kind,
          .decimal = kind == Kind::Number || numeric ? decimal_of(column) : '.',
          .numeric = numeric};
}

std::optional<std::size_t> Planner::choose_label(const Columns& ignored) {
  if (!options_.label.empty()) {
    return request_.labelled ? require(options_.label, "for the labels")
                             : file_.find(options_.label);
  }
  for (const char* usual : {"label", "class", "target"}) {
    const auto column = file_.find(usual);
    if (column && !ignored.contains(*column)) return column;
  }
  if (!request_.labelled) return std::nullopt;
  for (std::size_t column = file_.names().size(); column-- > 0;) {
    if (ignored.contains(column) || is_void(column)) continue;
    note("label-assumed", Severity::Info,
         fmt::format("the last column, {}, is taken as the label", name(column)),
         "Name another with --label.");
    return column;
  }
  fail("{}: every column is left out", file_.path());
}

ColumnPlan Planner::plan_label(std::size_t column, bool categorical) {
  const ColumnSurvey& seen = survey_.columns[column];
  if (options_.regression) return plan(column, Kind::Number);
  ColumnPlan label = plan(column, Kind::Category);
  label.literal = categorical;
  if (categorical || !seen.mostly_numbers()) return label;

  if (!label.numeric) label.decimal = decimal_of(column);
  if ((label.decimal == '.' ? seen.point : seen.comma).fraction) label.kind = Kind::Number;
  // Among many numbers, a rare word is a fault and not a class.
  label.numeric = (seen.others + seen.placeholders) * 20 <= seen.numbers;
  return label;
}

void Planner::warn_of_row_numbers(std::size_t column) {
  const ColumnSurvey& seen = survey_.columns[column];
  const bool named_so = is_among(name_key(file_.names()[column]), {"id", "index", "rowid"});
  if (!named_so && (!seen.counts_up || survey_.rows < kRowsToTellIds)) return;
  note("id-column", Severity::Warning,
       fmt::format("column {} looks like an id, and is an input: if the rows are sorted, a model "
                   "can learn the labels from it",
                   name(column)),
       "Leave it out with --ignore.");
}

// Nothing if the column is left out.
std::optional<Kind> Planner::judge(std::size_t column, bool alone) {
  const ColumnSurvey& seen = survey_.columns[column];
  const ColumnSurvey::Sample& sample = seen.sample;
  const std::string& given = file_.layout().names[column];
  const bool saved_index = (column == 0 && given.empty() && file_.layout().has_header) ||
                           given.starts_with("Unnamed: 0");
  if (saved_index && seen.numbers == survey_.rows && !seen.point.fraction) {
    note("index-column", Severity::Info,
         fmt::format("left out {}, the row numbers that pandas or R saves", name(column)),
         "To read it, give it a name.");
    return std::nullopt;
  }
  if (seen.missing == survey_.rows) {
    fail("{}: column {} has no values; leave it out with --ignore", file_.path(), name(column));
  }
  if (seen.mostly_numbers()) {
    warn_of_row_numbers(column);
    return Kind::Number;
  }
  if (sample.with_unit * 2 > sample.cells) {
    fail(
        "{}: line {}, column {}: {} is a number with a unit; remove the units, or pass "
        "--categorical or --ignore for the column",
        file_.path(), sample.unit.line, name(column), in_quotes(sample.unit.value));
  }
  if (looks_like_text(seen, given) || (alone && options_.text.form == TextForm::Ids)) {
    return Kind::Text;
  }
  if (sample.distinct < sample.cells || sample.cells < kRowsToTellIds) return Kind::Category;
  if (alone) return Kind::Text;
  note("id-column", Severity::Warning,
       fmt::format("left out column {}: its values all differ, as ids and times do", name(column)),
       "Pass --ignore to confirm it, or --categorical or --text to read it.");
  return std::nullopt;
}

void Planner::report_kinds(const TablePlan& table) {
  Tally kinds;
  for (const ColumnPlan& input : table.inputs) {
    if (input.kind == Kind::Number) continue;
    kinds.add(name(input.source) + (input.kind == Kind::Text ? " as text" : " as categories"));
  }
  if (kinds.count() == 0) return;
  note("column-kinds", Severity::Info, "read " + kinds.examples(),
       "To read a column otherwise, pass --categorical, --text or --ignore.");
}

TablePlan Planner::choose() {
  Columns unread = require_all(options_.ignored_columns, "to leave out");
  const Columns categorical = require_all(options_.categorical_columns, "to read as categories");
  const Columns text = require_all(options_.text_columns, "to read as text");
  TablePlan table;
  if (const auto label = choose_label(unread)) {
    if (request_.labelled) table.label = plan_label(*label, categorical.contains(*label));
    unread.insert(*label);
  }
  for (std::size_t column = 0; column < file_.names().size(); ++column) {
    if (is_void(column)) unread.insert(column);
  }
  const bool alone = unread.size() + 1 == file_.names().size();
  for (std::size_t column = 0; column < file_.names().size(); ++column) {
    if (unread.contains(column)) continue;
    const std::optional<Kind> kind = text.contains(column)          ? Kind::Text
                                     : categorical.contains(column) ? Kind::Category
                                                                    : judge(column, alone);
    if (!kind) continue;
    table.inputs.push_back(plan(column, *kind));
    table.inputs.back().literal = categorical.contains(column);
  }
  if (table.inputs.empty()) {
    fail(
        "{}: no column is left to learn from, of {}; if the cells were not told apart, pass "
        "--delimiter, and to read a column whose values all differ, --text",
        file_.path(), file_.listed_names());
  }
  report_kinds(table);
  return table;
}

// The file's column for each of the Encoding's.
std::vector<std::size_t> Planner::locate(const Encoding& encoding) {
  std::vector<std::size_t> sources;
  const bool only_inputs = !request_.labelled && file_.names().size() == encoding.columns.size();
  const bool by_place = only_inputs && !file_.layout().has_header;
  Columns taken;
  for (const ColumnEncoding& column : encoding.columns) {
    sources.push_back(by_place ? sources.size()
                               : require(column.name, "as in the data that the model learnt from"));
    if (!taken.insert(sources.back()).second) {
      fail("{}: there is no column {} besides {}", file_.path(), in_quotes(column.name),
           name(sources.back()));
    }
  }
  return sources;
}

ColumnPlan Planner::plan_known(std::size_t column, Kind kind,
                               const std::vector<std::string>& values) {
  ColumnPlan known = plan(column, kind);
  known.literal = std::ranges::any_of(values, is_missing);
  return known;
}

ColumnPlan Planner::plan_known_label(std::size_t column, const Encoding& encoding) {
  return plan_known(column, encoding.classes.empty() ? Kind::Number : Kind::Category,
                    encoding.classes);
}

TablePlan Planner::match(const Encoding& encoding) {
  if (encoding.columns.empty() || encoding.columns[0].kind == Kind::Image) {
    fail("{}: a table does not fit a model that was trained on images or arrays", file_.path());
  }
  TablePlan table;
  for (const std::size_t source : locate(encoding)) {
    const ColumnEncoding& column = encoding.columns[table.inputs.size()];
    table.inputs.push_back(plan_known(source, column.kind, column.values));
  }
  if (!request_.labelled) return table;

  const std::string& wanted = options_.label.empty() ? encoding.label : options_.label;
  const std::size_t label =
      wanted.empty() ? choose_label({}).value_or(0) : require(wanted, "for the labels");
  table.label = plan_known_label(label, encoding);
  return table;
}

// The columns that look like text. Failing those, if `lenient`, the only one that is not numbers.
std::vector<std::size_t> Planner::text_candidates(const Columns& unread, bool lenient) const {
  std::vector<std::size_t> words;
  std::vector<std::size_t> texts;
  for (std::size_t column = 0; column < file_.names().size(); ++column) {
    const ColumnSurvey& seen = survey_.columns[column];
    if (unread.contains(column) || seen.mostly_numbers() || is_void(column)) continue;
    words.push_back(column);
    if (looks_like_text(seen, file_.layout().names[column])) texts.push_back(column);
  }
  return lenient && texts.empty() && words.size() == 1 ? words : texts;
}

void Planner::warn_of_wordy_name(std::size_t column) {
  if (options_.table.header || std::ranges::count(file_.layout().names[column], ' ') < 3) return;
  note("header-assumed", Severity::Warning,
       fmt::format("the first row is taken for the columns' names, and so {} is not a sample",
                   name(column)),
       "If it is one, pass --no-header. If not, --header says so.");
}

std::size_t Planner::only_text(const Columns& unread) const {
  const std::vector<std::size_t> left = text_candidates(unread, true);
  if (left.size() == 1) return left[0];
  fail(
      "{}: the model reads one column of text, and {}; name it with --text, and the labels' with "
      "--label",
      file_.path(),
      left.empty() ? "none stands out among " + file_.listed_names()
                   : fmt::format("both {} and {} hold text", name(left[0]), name(left[1])));
}

TablePlan Planner::match_tokenizer(const Encoding& encoding) {
  const auto find = [&](const std::string& wanted) {
    return wanted.empty() ? std::nullopt : file_.find(wanted);
  };
  const Columns named = require_all(options_.text_columns, "to read as text");
  if (named.size() > 1)
    fail("{}: the model reads one column of text, but --text names {}", file_.path(), named.size());
  Columns unread = require_all(options_.ignored_columns, "to leave out");
  std::optional<std::size_t> text =
      encoding.columns.empty() ? std::nullopt : find(encoding.columns[0].name);
  if (!named.empty()) text = *named.begin();
  std::optional<std::size_t> label = find(options_.label.empty() ? encoding.label : options_.label);
  if (label) unread.insert(*label);
  // Before the last column is assumed to be the label, for it may be the text.
  if (const auto likely = text_candidates(unread, false); !text && likely.size() == 1)
    text = likely[0];
  if (text) unread.insert(*text);
  if (!label) label = choose_label(unread);
  if (label) unread.insert(*label);
  if (!text) text = only_text(unread);
  if (named.empty()) warn_of_wordy_name(*text);
  if (text == label) fail("{}: column {} cannot be both text and label", file_.path(), name(*text));

  TablePlan table{{plan(*text, Kind::Text)}};
  if (file_.names().size() > (label ? 2 : 1)) {
    note("column-kinds", Severity::Info,
         fmt::format("read {} as text, and no other column", name(*text)),
         "Name another with --text.");
  }
  if (!request_.labelled || !label) return table;
  const Columns categorical = require_all(options_.categorical_columns, "to read as categories");
  table.label = encoding.is_only_tokenizer() ? plan_label(*label, categorical.contains(*label))
                                             : plan_known_label(*label, encoding);
  return table;
}

}  // namespace

TablePlan plan_columns(const TableFile& file, const Survey& survey, const ReadRequest& request,
                       std::vector<Finding>& findings) {
  Planner planner(file, survey, request, findings);
  if (!request.encoding) return planner.choose();
  return request.encoding->word_pieces ? planner.match_tokenizer(*request.encoding)
                                       : planner.match(*request.encoding);
}

}  // namespace surefit
