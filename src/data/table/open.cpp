#include "data/table/open.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "data/encoded_rows.h"
#include "data/table/columns.h"
#include "data/table/image_list.h"
#include "data/table/learn.h"
#include "data/table/rows.h"
#include "data/text/vocabulary.h"
#include "io/cell.h"

namespace surefit {
namespace {

using Kind = ColumnEncoding::Kind;

class RowEncoder {
 public:
  RowEncoder(const TableFile& file, const TablePlan& plan, const Encoding& encoding)
      : file_(file), plan_(plan), encoding_(encoding), classes_(encoding.classes) {
    for (const ColumnEncoding& known : encoding.columns) {
      Column& column = columns_.emplace_back();
      if (known.kind == Kind::Category) {
        column.categories = std::make_unique<StringIndex>(known.values);
      } else if (known.kind == Kind::Text) {
        column.text = std::make_unique<TextEncoder>(known, encoding);
      }
    }
  }

  void encode(const RowValues& row, EncodedRows& rows) {
    std::string origin = std::to_string(row.number);
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      const Column& column = columns_[i];
      const CellValue& cell = row.inputs[i];
      if (column.text) {
        rows.add_ids(column.text->ids(cell.text, "row " + origin));
      } else if (column.categories) {
        rows.add_index(category(row, i));
      } else if (plan_.images) {
        origin = cell.text;
      } else if (plan_.inputs[i].kind == Kind::Date) {
        rows.add_date(cell.missing ? NAN : cell.number);
      } else {
        rows.add_number(number(row, i));
        if (encoding_.columns[i].marks_bounds) {
          rows.add_index(cell.bound);
        } else if (cell.bound != 0) {
          bounds_.add(location(row, plan_.inputs[i], cell));
        }
      }
    }
    for (std::size_t i = 0; i < plan_.labels.size(); ++i) {
      if (plan_.has_classes()) {
        rows.add_index(class_of(row, plan_.labels[i]));
        continue;
      }
      rows.add_amount(static_cast<float>(row.labels[i].number));
      if (row.labels[i].bound != 0) bounds_.add(location(row, plan_.labels[i], row.labels[i]));
    }
    rows.finish(origin, row.ids);
  }

  void report(std::vector<Finding>& findings, bool is_training_set) const {
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      if (!columns_[i].text) continue;
      const std::string column = ": column " + in_quotes(file_.names()[plan_.inputs[i].source]);
      columns_[i].text->report(file_.path() + (columns_.size() > 1 ? column : ""), findings);
    }
    if (numbered_) {
      findings.push_back(
          {"classes-numbered", Severity::Info,
           fmt::format(
               "{}: the labels are taken for the numbers of the model's classes, from 0: {}",
               file_.path(), class_names()),
           ""});
    }
    if (bounds_.count() > 0) {
      findings.push_back({"bounds-as-numbers", Severity::Warning,
                          fmt::format("{}: bounds such as <5 are read as the number itself: {}",
                                      file_.path(), bounds_.examples()),
                          "If another number is nearer the truth, write that."});
    }
    if (is_training_set) return;
    if (unseen_.count() > 0) {
      findings.push_back(
          {"unseen-categories", Severity::Warning,
           fmt::format("{}: categories that the training data lacks count as unknown: {}",
                       file_.path(), unseen_.examples()),
           "Check their spelling, or train on data that has them."});
    }
    if (rare_.count() > 0) {
      findings.push_back(
          {"unseen-categories", Severity::Info,
           fmt::format("{}: categories that are rare or absent in the training data count as "
                       "unknown: {}",
                       file_.path(), rare_.examples()),
           ""});
    }
  }

 private:
  struct Column {
    std::unique_ptr<StringIndex> categories;
    std::unique_ptr<TextEncoder> text;
  };

  std::string location(const RowValues& row, const ColumnPlan& column,
                       const CellValue& cell) const {
    return file_.place(row.line, column.source) + ": " + in_quotes(cell.text);
  }

  std::int32_t find(const StringIndex& values, const CellValue& cell, const ColumnPlan& column) {
    constexpr std::size_t kLongestCode = 20;
    // Where the training data mixed numbers with words, its numbers were not respelt.
    std::int32_t index = values.find(cell.text);
    if (index < 0) index = find_category(values, category_of(cell, column, storage_));
    if (index >= 0 || !file_.is_typed(column.source)) return index;
    // A code that is held as a number has lost its leading zeros.
    for (std::string code(cell.text); index < 0 && code.size() < kLongestCode;)
      index = values.find(code.insert(0, "0"));
    return index;
  }

  double number(const RowValues& row, std::size_t i) const {
    const ColumnEncoding& known = encoding_.columns[i];
    const CellValue& cell = row.inputs[i];
    if (cell.missing) return NAN;
    const double value = (cell.number - known.shift) / known.scale;
    if (!(std::abs(value) <= std::numeric_limits<float>::max())) {
      fail("{}: {} is too large for float32 once it is standardized", file_.path(),
           location(row, plan_.inputs[i], cell));
    }
    return cell.number;
  }

  std::int32_t category(const RowValues& row, std::size_t i) {
    const CellValue& cell = row.inputs[i];
    if (cell.missing) return -1;
    const std::int32_t index = find(*columns_[i].categories, cell, plan_.inputs[i]);
    if (index < 0)
      (encoding_.columns[i].is_index ? rare_ : unseen_).add(location(row, plan_.inputs[i], cell));
    return index;
  }

  std::string class_names() const {
    Tally known;
    for (const std::string& name : encoding_.classes) known.add(in_quotes(name));
    return known.examples();
  }

  // A Hugging Face model names its classes, and its data sets number them.
  bool is_class_number(const CellValue& cell, const ColumnPlan& label) {
    numbered_ = numbered_ || (encoding_.word_pieces && label.numeric &&
                              std::ranges::none_of(encoding_.classes, is_number));
    return numbered_ && cell.number == std::trunc(cell.number) && cell.number >= 0 &&
           cell.number < classes_.size() && is_number(cell.text);
  }

  std::int32_t class_of(const RowValues& row, const ColumnPlan& label) {
    const std::int32_t index = find(classes_, row.labels[0], label);
    if (index >= 0) return index;
    if (is_class_number(row.labels[0], label))
      return static_cast<std::int32_t>(row.labels[0].number);
    fail(
        "{}: {} is not a class of the training data, which has {}. Correct it, or train on data "
        "that has it",
        file_.path(), location(row, label, row.labels[0]), class_names());
  }

  const TableFile& file_;
  const TablePlan& plan_;
  const Encoding& encoding_;
  std::vector<Column> columns_;
  StringIndex classes_;
  Tally unseen_;
  Tally rare_;
  Tally bounds_;
  bool numbered_ = false;
  std::string storage_;
};

}  // namespace

OpenedReader open_table(const ReadRequest& request) {
  TableFile file(request);
  Survey survey = survey_table(file);
  if (survey.rows > 1 && file.leave_out_total()) survey = survey_table(file);
  OpenedReader opened{.encoding = request.encoding};
  file.report(opened.findings);
  TablePlan plan = plan_columns(file, survey, request, opened.findings);
  if (!opened.encoding) {
    opened.encoding =
        std::make_shared<Encoding>(learn_encoding(file, plan, request.options, opened.findings));
  } else if (opened.encoding->is_only_tokenizer()) {
    TablePlan labels_alone{.labels = plan.labels};
    opened.encoding = std::make_shared<Encoding>(
        with_tokenizer(learn_encoding(file, labels_alone, request.options, opened.findings),
                       file.names()[plan.inputs[0].source], *request.encoding));
  }

  RowEncoder encoder(file, plan, *opened.encoding);
  Encoding of_rows = *opened.encoding;
  if (plan.images) of_rows.columns.clear();
  const auto rows =
      std::make_shared<EncodedRows>(request.path, of_rows, request.labelled, plan.time);
  for (Finding& finding : for_each_sample(
           file, plan, request.options.on_bad_sample,
           [&](const RowValues& row) { encoder.encode(row, *rows); },
           [&](const RowValues& row) {
             rows->add_unreadable(std::to_string(row.number), row.ids);
           })) {
    opened.findings.push_back(std::move(finding));
  }
  encoder.report(opened.findings, !request.encoding);
  opened.reader = rows;
  if (plan.time) opened.time_column = file.names()[plan.inputs[*plan.time].source];
  return plan.images ? open_listed_images(request, opened, *plan.images) : opened;
}

}  // namespace surefit
