#include "data/table/columns.h"

#include <algorithm>
#include <set>

#include "data/image/common_shape.h"
#include "data/table/image_list.h"
#include "data/table/labels.h"
#include "data/table/looks.h"
#include "data/table/notation.h"
#include "io/cell.h"

namespace surefit {
namespace {

using Kind = ColumnEncoding::Kind;
using Columns = std::set<std::size_t>;

class Planner {
 public:
  Planner(TableFile& file, const Survey& survey, const ReadRequest& request,
          std::vector<Finding>& findings)
      : file_(file),
        survey_(survey),
        request_(request),
        options_(request.options),
        findings_(findings),
        notation_(file, survey, options_.table, findings) {}

  TablePlan choose();
  TablePlan match(const Encoding& encoding);
  TablePlan match_tokenizer(const Encoding& encoding);
  void add_ids_and_time(TablePlan& table) const;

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
  std::optional<std::size_t> choose_label(const Columns& ignored);
  std::vector<std::size_t> with_more_labels(std::size_t first,
                                            const std::vector<std::string>& more) const;
  std::optional<ImageColumn> choose_images(const Columns& unread);
  bool is_unused(std::size_t column);
  std::optional<Kind> judge(std::size_t column, bool alone);
  std::vector<ColumnPlan> choose_inputs(Columns unread);
  void report_kinds(const std::vector<ColumnPlan>& inputs);
  std::vector<std::size_t> locate(const Encoding& encoding);
  ImageColumn locate_known_images(const Encoding& encoding);
  ColumnPlan plan_known(std::size_t column, const ColumnEncoding& known);
  std::vector<ColumnPlan> plan_known_labels(std::size_t first, const Encoding& encoding);
  std::vector<std::size_t> text_candidates(const Columns& unread, bool lenient) const;
  void warn_of_wordy_name(std::size_t column);
  std::size_t only_text(const Columns& unread) const;

  TableFile& file_;
  const Survey& survey_;
  const ReadRequest& request_;
  const DataOptions& options_;
  std::vector<Finding>& findings_;
  Notation notation_;
};

std::size_t Planner::require(const std::string& wanted, std::string_view purpose) const {
  if (const auto column = file_.find(wanted)) return *column;
  const CsvLayout& layout = file_.layout();
  fail("{}: there is no column {} {}; the columns are {}{}", file_.path(), in_quotes(wanted),
       purpose, file_.listed_names(),
       layout.first_line == 0 ? ""
       : layout.has_header    ? " (if that row is data, pass --no-header)"
                              : " (if the first row names them, pass --header)");
}

Columns Planner::require_all(const std::vector<std::string>& wanted,
                             std::string_view purpose) const {
  Columns columns;
  for (const std::string& each : wanted) columns.insert(require(each, purpose));
  return columns;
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

std::vector<std::size_t> Planner::with_more_labels(std::size_t first,
                                                   const std::vector<std::string>& more) const {
  std::vector<std::size_t> columns{first};
  for (const std::string& wanted : more) {
    columns.push_back(require(wanted, "for the labels"));
    if (std::ranges::count(columns, columns.back()) > 1)
      fail("{}: --label names column {} twice", file_.path(), name(columns.back()));
  }
  return columns;
}

std::optional<ImageColumn> Planner::choose_images(const Columns& unread) {
  if (!options_.image_column.empty()) {
    const std::size_t column = require(options_.image_column, "of images");
    return ImageColumn{column, locate_images(file_, column)};
  }
  Columns others = unread;
  others.merge(require_all(options_.categorical_columns, "to read as categories"));
  others.merge(require_all(options_.text_columns, "to read as text"));
  return find_image_column(file_, others);
}

// Reports a column that is left out for what it holds.
bool Planner::is_unused(std::size_t column) {
  const ColumnSurvey& seen = survey_.columns[column];
  const std::string& given = file_.layout().names[column];
  const bool saved_index = (column == 0 && given.empty() && file_.layout().has_header) ||
                           given.starts_with("Unnamed: 0");
  if (saved_index && seen.numbers == survey_.rows && !seen.point.fraction) {
    note("index-column", Severity::Info,
         fmt::format("left out {}, the row numbers that pandas or R saves", name(column)),
         "To read it, give it a name.");
  } else if (seen.missing == survey_.rows) {
    note("empty-column", Severity::Info,
         fmt::format("left out column {}, which has no values", name(column)), "");
  } else if (looks_like_row_ids(seen, file_.names()[column], column == 0) &&
             !looks_like_dates(seen, given)) {
    note("id-column", Severity::Info,
         fmt::format("left out column {}, which looks like an id", name(column)),
         "To copy it into the predictions, name it with --id. To learn from it, pass --numeric.");
  } else {
    return false;
  }
  return true;
}

// Nothing if the column is left out.
std::optional<Kind> Planner::judge(std::size_t column, bool alone) {
  constexpr std::int64_t kRowsToTellCounting = 20;
  const ColumnSurvey& seen = survey_.columns[column];
  const std::string& given = file_.layout().names[column];
  const bool wants_ids = options_.text.form == TextForm::Ids;
  if (!wants_ids && looks_like_dates(seen, given)) return Kind::Date;
  if (looks_like_numbers(seen)) {
    const bool are_codes = seen.padded > 0 || (options_.features.most_one_hot > 0 &&
                                               is_name_of_codes(given) && !looks_like_flags(seen));
    if (holds_integers(seen) && are_codes) return Kind::Category;
    if (seen.counts_up && survey_.rows >= kRowsToTellCounting && column > 0) {
      note("id-column", Severity::Warning,
           fmt::format("column {} looks like an id, and is an input: if the rows are sorted, a "
                       "model can learn the labels from it",
                       name(column)),
           "Leave it out with --ignore, or confirm it with --numeric.");
    }
    return Kind::Number;
  }
  if (looks_like_text(seen, given) || (alone && wants_ids)) return Kind::Text;
  if (!has_unique_values(seen)) return Kind::Category;
  if (alone && names_images(file_, column))
    locate_images(file_, column);  // Says where they are not.
  if (alone) return Kind::Text;
  note("id-column", Severity::Info,
       fmt::format("left out column {}: nearly all its values differ, as ids do", name(column)),
       "To copy it into the predictions, name it with --id. To learn from it, pass --categorical "
       "or --text.");
  return std::nullopt;
}

std::vector<ColumnPlan> Planner::choose_inputs(Columns unread) {
  const Columns categorical = require_all(options_.categorical_columns, "to read as categories");
  const Columns text = require_all(options_.text_columns, "to read as text");
  const Columns numeric = require_all(options_.numeric_columns, "to read as numbers");
  const auto stated_kind = [&](std::size_t column) -> std::optional<Kind> {
    if (text.contains(column)) return Kind::Text;
    if (categorical.contains(column)) return Kind::Category;
    return numeric.contains(column) ? std::optional(Kind::Number) : std::nullopt;
  };
  const std::size_t width = file_.names().size();
  for (std::size_t column = 0; column < width && unread.size() + 1 < width; ++column) {
    if (!unread.contains(column) && !stated_kind(column) && is_unused(column))
      unread.insert(column);
  }
  std::vector<ColumnPlan> inputs;
  for (std::size_t column = 0; column < width; ++column) {
    if (unread.contains(column)) continue;
    std::optional<Kind> kind = stated_kind(column);
    if (!kind) kind = judge(column, unread.size() + 1 == width);
    if (!kind) continue;
    const ColumnSurvey& seen = survey_.columns[column];
    ColumnPlan& input = inputs.emplace_back(notation_.plan(column, *kind));
    input.literal =
        categorical.contains(column) || (kind == Kind::Category && holds_country_codes(seen));
    input.takes_words = true;
  }
  if (inputs.empty()) {
    fail(
        "{}: no column is left to learn from, of {}; if the cells were not told apart, pass "
        "--delimiter, and to read a column whose values all differ, --text",
        file_.path(), file_.listed_names());
  }
  report_kinds(inputs);
  return inputs;
}

void Planner::report_kinds(const std::vector<ColumnPlan>& inputs) {
  Tally words;
  Tally values;
  Tally partly_bare;
  for (const ColumnPlan& input : inputs) {
    const ColumnSurvey& seen = survey_.columns[input.source];
    const std::string unit = input.unit.empty() ? "" : " in " + in_quotes(input.unit);
    if (input.kind == Kind::Date) {
      values.add(name(input.source) + " as dates" +
                 (input.date_order == DateOrder::DayFirst     ? ", day first"
                  : input.date_order == DateOrder::MonthFirst ? ", month first"
                                                              : ""));
    } else if (input.kind != Kind::Number) {
      words.add(name(input.source) + (input.kind == Kind::Text ? " as text" : " as categories"));
    } else if (!unit.empty() || seen.bounds > 0) {
      values.add(name(input.source) + " as numbers" + unit +
                 (seen.bounds > 0 ? ", with a mark for bounds such as <5" : ""));
      if (!unit.empty() && (seen.least < 0 || seen.greatest > 0))
        partly_bare.add(fmt::format("{} of {}{}", seen.numbers, name(input.source), unit));
    }
  }
  for (const Tally* kinds : {&words, &values}) {
    if (kinds->count() == 0) continue;
    note("column-kinds", Severity::Info, "read " + kinds->examples(),
         "To read a column otherwise, pass --numeric, --categorical, --text or --ignore.");
  }
  if (partly_bare.count() == 0) return;
  note("unit-assumed", Severity::Warning,
       "numbers without a unit are read like the others of their column: " + partly_bare.examples(),
       "If they are in another unit, write it beside them.");
}

TablePlan Planner::choose() {
  Columns unread = require_all(options_.ignored_columns, "to leave out");
  unread.merge(require_all(options_.id_columns, "of ids"));
  TablePlan table;
  if (const auto label = choose_label(unread); label && request_.labelled) {
    const std::vector<std::size_t> columns = with_more_labels(*label, options_.more_labels);
    table.labels = plan_labels(file_, survey_, notation_, columns, options_, findings_);
    unread.insert(columns.begin(), columns.end());
  } else if (label) {
    unread.insert(*label);
  }
  for (const std::string& label : options_.more_labels) {
    if (const auto column = file_.find(label)) unread.insert(*column);
  }
  for (std::size_t column = 0; column < file_.names().size(); ++column) {
    if (is_void(column)) unread.insert(column);
  }
  if (const auto images = choose_images(unread)) {
    table.inputs = {{.source = images->column, .kind = Kind::Image}};
    table.images = images->paths;
    note("column-kinds", Severity::Info,
         fmt::format("read {} as the images in {}, and no other column", name(images->column),
                     printable(images->paths.folder, 200)),
         "To learn from the other columns instead, leave this one out with --ignore.");
  } else {
    table.inputs = choose_inputs(std::move(unread));
  }
  return table;
}

void Planner::add_ids_and_time(TablePlan& table) const {
  const bool are_stated = !options_.id_columns.empty() || !request_.encoding;
  for (const std::string& id : are_stated ? options_.id_columns : request_.encoding->id_columns) {
    if (are_stated || file_.find(id)) table.ids.push_back(require(id, "of ids"));
  }
  for (std::size_t i = 0; i < table.inputs.size() && options_.split_by_time && !table.time; ++i) {
    if (table.inputs[i].kind == Kind::Date && notation_.is_in_time_order(table.inputs[i]))
      table.time = i;
  }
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

// A model that learnt from a folder knows no name for the column.
ImageColumn Planner::locate_known_images(const Encoding& encoding) {
  std::optional<std::size_t> column = file_.find(encoding.columns[0].name);
  if (!options_.image_column.empty()) column = require(options_.image_column, "of images");
  for (std::size_t i = 0; !column && i < file_.names().size(); ++i) {
    if (names_images(file_, i)) column = i;
  }
  if (column) return {*column, locate_images(file_, *column)};
  fail(
      "{}: the model was trained on images, but none of the columns {} names image files; name "
      "the one that does with --image-column",
      file_.path(), file_.listed_names());
}

ColumnPlan Planner::plan_known(std::size_t column, const ColumnEncoding& known) {
  ColumnPlan planned = notation_.plan(column, known.kind, known.spelling);
  planned.literal = std::ranges::any_of(known.values, is_missing);
  planned.unit = known.unit;
  planned.takes_words = known.spelling.has_words || has_few_words(survey_.columns[column], known);
  planned.expects_gaps =
      known.marks_gaps || (known.kind != Kind::Number && known.kind != Kind::Date);
  return planned;
}

std::vector<ColumnPlan> Planner::plan_known_labels(std::size_t first, const Encoding& encoding) {
  std::vector<ColumnPlan> labels;
  for (const std::size_t column : with_more_labels(first, encoding.more_labels)) {
    const ColumnEncoding known{
        .kind = encoding.classes.empty() ? Kind::Number : Kind::Category,
        .values = encoding.classes,
        .unit = encoding.label_units.empty() ? "" : encoding.label_units.at(labels.size())};
    labels.push_back(plan_known(column, known));
    labels.back().is_flag = encoding.labels_are_flags;
  }
  return labels;
}

TablePlan Planner::match(const Encoding& encoding) {
  if (encoding.columns.empty())
    fail("{}: a table does not fit a model that was trained on arrays", file_.path());
  TablePlan table;
  if (encoding.has(Kind::Image)) {
    require_image_encoding(request_);
    const ImageColumn images = locate_known_images(encoding);
    table.inputs = {{.source = images.column, .kind = Kind::Image}};
    table.images = images.paths;
  } else {
    for (const std::size_t source : locate(encoding))
      table.inputs.push_back(plan_known(source, encoding.columns[table.inputs.size()]));
  }
  if (!request_.labelled) return table;

  const std::string& wanted = options_.label.empty() ? encoding.label : options_.label;
  const std::size_t label =
      wanted.empty() ? choose_label({}).value_or(0) : require(wanted, "for the labels");
  table.labels = plan_known_labels(label, encoding);
  return table;
}

// The columns that look like text. Failing those, if `lenient`, the only one that is not numbers.
std::vector<std::size_t> Planner::text_candidates(const Columns& unread, bool lenient) const {
  std::vector<std::size_t> words;
  std::vector<std::size_t> texts;
  for (std::size_t column = 0; column < file_.names().size(); ++column) {
    const ColumnSurvey& seen = survey_.columns[column];
    if (unread.contains(column) || seen.mostly_numbers() || is_void(column) ||
        seen.dates * 2 > seen.filled())
      continue;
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
  if (!options_.more_labels.empty())
    fail("{}: a pretrained model is fine-tuned for one label; pass --label once", file_.path());
  Columns unread = require_all(options_.ignored_columns, "to leave out");
  unread.merge(require_all(options_.id_columns, "of ids"));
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

  TablePlan table{{notation_.plan(*text, Kind::Text)}};
  if (file_.names().size() > (label ? 2 : 1)) {
    note("column-kinds", Severity::Info,
         fmt::format("read {} as text, and no other column", name(*text)),
         "Name another with --text.");
  }
  if (!request_.labelled || !label) return table;
  table.labels = encoding.is_only_tokenizer()
                     ? plan_labels(file_, survey_, notation_, {*label}, options_, findings_)
                     : plan_known_labels(*label, encoding);
  return table;
}

}  // namespace

TablePlan plan_columns(TableFile& file, const Survey& survey, const ReadRequest& request,
                       std::vector<Finding>& findings) {
  Planner planner(file, survey, request, findings);
  TablePlan table = !request.encoding               ? planner.choose()
                    : request.encoding->word_pieces ? planner.match_tokenizer(*request.encoding)
                                                    : planner.match(*request.encoding);
  planner.add_ids_and_time(table);
  return table;
}

}  // namespace surefit
