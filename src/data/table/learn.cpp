#include "data/table/learn.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "data/holdout.h"
#include "data/moments.h"
#include "data/table/date_range.h"
#include "data/table/rows.h"
#include "data/text/vocabulary.h"
#include "io/cell.h"

namespace surefit {
namespace {

using Kind = ColumnEncoding::Kind;

constexpr std::int32_t kMaxCategories = 10'000;
constexpr std::int32_t kMaxClasses = 100'000;
constexpr std::size_t kMaxCategoryBytes = 1000;
constexpr std::size_t kMaxBytesOfAllCategories = 32 << 20;
/// Of the values that are counted beyond `kMaxCategories`, to find the commonest.
constexpr std::size_t kMaxSpareBytes = 32 << 20;
constexpr std::int64_t kMaxTextColumns = 16;

// Numbers by value, and then words by their bytes.
std::vector<std::string> sorted_values(const StringIndex& index, char decimal) {
  std::vector<std::pair<double, std::string_view>> keyed;
  keyed.reserve(index.size());
  for (std::int32_t i = 0; i < index.size(); ++i) {
    keyed.emplace_back(parse_number(index[i], decimal).value_or(INFINITY), index[i]);
  }
  std::ranges::sort(keyed);
  std::vector<std::string> values;
  values.reserve(keyed.size());
  for (const auto& [number, value] : keyed) values.emplace_back(value);
  return values;
}

class Learner {
 public:
  Learner(const TableFile& file, TablePlan& plan, const DataOptions& options,
          std::vector<Finding>& findings)
      : file_(file), plan_(plan), options_(options), findings_(findings) {
    if (std::ranges::count(plan.inputs, Kind::Text, &ColumnPlan::kind) > kMaxTextColumns) {
      fail("{}: more than {} columns hold text, the limit; pass --ignore or --categorical for some",
           file.path(), kMaxTextColumns);
    }
    for (const ColumnPlan& input : plan.inputs) {
      Column& column = columns_.emplace_back();
      if (input.kind == Kind::Category) column.categories = std::make_unique<StringIndex>();
      if (input.kind == Kind::Text) column.tokens = std::make_unique<TokenCounter>(options.text);
    }
  }

  void add(const RowValues& row, bool validates) {
    ++rows_;
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      const CellValue& cell = row.inputs[i];
      Column& column = columns_[i];
      column.has_gaps |= cell.missing;
      column.has_words |= cell.is_word;
      column.has_bounds |= cell.bound != 0;
      if (cell.missing) continue;
      column.has_values = true;
      if (column.tokens) {
        if (!validates) column.tokens->count(cell.text);
      } else if (column.categories) {
        count_category(column, cell, plan_.inputs[i], row.line, validates);
      } else {
        column.moments.add(cell.number);
        if (plan_.inputs[i].kind == Kind::Date) column.dates.add(cell.number);
      }
    }
    if (plan_.has_classes()) add_class(row.labels[0], row.line);
  }

  Encoding finish() {
    leave_out_empty_columns();
    Encoding encoding{.text = options_.text};
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      encoding.columns.push_back(encoding_of(columns_[i], plan_.inputs[i]));
    }
    for (const std::size_t id : plan_.ids) encoding.id_columns.push_back(file_.names()[id]);
    if (plan_.labels.empty()) return encoding;

    const ColumnPlan& first = plan_.labels[0];
    encoding.label = file_.names()[first.source];
    encoding.labels_are_flags = first.is_flag;
    const bool has_units = std::ranges::any_of(
        plan_.labels, [](const ColumnPlan& label) { return !label.unit.empty(); });
    for (const ColumnPlan& label : plan_.labels) {
      if (&label != &first) encoding.more_labels.push_back(file_.names()[label.source]);
      if (has_units) encoding.label_units.push_back(label.unit);
    }
    if (plan_.has_classes()) {
      encoding.classes = sorted_values(classes_, first.decimal);
      review_classes(encoding.classes, first);
    }
    return encoding;
  }

 private:
  struct Column {
    Moments moments;
    DateRange dates;
    std::unique_ptr<StringIndex> categories;
    std::vector<std::int64_t> counts;  // Of each category, in the rows that train.
    std::unique_ptr<TokenCounter> tokens;
    bool has_values = false;
    bool has_gaps = false;
    bool has_words = false;
    bool has_bounds = false;
  };

  std::string name(const ColumnPlan& column) const {
    return in_quotes(file_.names()[column.source]);
  }
  void note(const char* id, Severity severity, const ColumnPlan& column, const std::string& what,
            const char* fix) {
    findings_.push_back(
        {id, severity, fmt::format("{}: column {} {}", file_.path(), name(column), what), fix});
  }

  void leave_out_empty_columns() {
    for (std::int64_t i = std::ssize(columns_) - 1; i >= 0 && columns_.size() > 1; --i) {
      if (columns_[i].has_values || columns_[i].has_words) continue;
      note("empty-column", Severity::Info, plan_.inputs[i],
           "is left out, as it has no value in any row that has a label", "");
      columns_.erase(columns_.begin() + i);
      plan_.inputs.erase(plan_.inputs.begin() + i);
      if (plan_.time == i) plan_.time.reset();
      if (plan_.time && *plan_.time > i) --*plan_.time;
    }
  }

  // Throws if the value is beyond a limit.
  void admit(std::string_view value, const ColumnPlan& column, std::int64_t line,
             std::string_view fix) {
    category_bytes_ += value.size() + sizeof(std::string);
    const std::string excess =
        value.size() > kMaxCategoryBytes
            ? fmt::format("a value of over {} bytes", kMaxCategoryBytes)
        : category_bytes_ > kMaxBytesOfAllCategories
            ? fmt::format("over {} MiB of categories in all", kMaxBytesOfAllCategories >> 20)
        : classes_.size() > kMaxClasses ? fmt::format("more than {} different values", kMaxClasses)
                                        : "";
    if (excess.empty()) return;
    fail("{}: {}: {} makes {}, the limit; {}", file_.path(), file_.place(line, column.source),
         in_quotes(value), excess, fix);
  }

  void add_class(const CellValue& cell, std::int64_t line) {
    const std::string_view value = category_of(cell, plan_.labels[0], storage_);
    if (find_category(classes_, value) >= 0) return;
    classes_.add(value);
    admit(value, plan_.labels[0], line,
          "pass --regression to predict a number, or name the labels' column with --label");
  }

  void count_category(Column& column, const CellValue& cell, const ColumnPlan& plan,
                      std::int64_t line, bool validates) {
    const std::string_view value = category_of(cell, plan, storage_);
    std::int32_t number = find_category(*column.categories, value);
    if (number < 0) {
      if (column.categories->size() < kMaxCategories) {
        admit(value, plan, line, "pass --ignore or --text for the column");
      } else if ((spare_bytes_ += value.size() + sizeof(std::string)) > kMaxSpareBytes) {
        return;
      }
      number = column.categories->add(value);
      column.counts.push_back(0);
    }
    if (!validates) ++column.counts[number];
  }

  // An Embedding can learn nothing from one row. Such values become the unknown category instead,
  // which so is trained too.
  void choose_categories(const Column& column, const ColumnPlan& plan, ColumnEncoding& encoding) {
    const std::int32_t seen = column.categories->size();
    const std::int64_t most_one_hot = options_.features.most_one_hot;
    encoding.is_index = most_one_hot > 0 && seen > most_one_hot;
    std::vector<std::int32_t> numbers(seen);
    std::iota(numbers.begin(), numbers.end(), 0);
    std::ranges::stable_sort(numbers, std::greater(),
                             [&](std::int32_t i) { return column.counts[i]; });
    StringIndex kept;
    for (const std::int32_t number : numbers) {
      if (kept.size() == kMaxCategories || (encoding.is_index && column.counts[number] < 2)) break;
      kept.add((*column.categories)[number]);
    }
    encoding.values = sorted_values(kept, plan.decimal);
    review_spellings(encoding.values, plan, false);
    if (seen > kMaxCategories && kept.size() == kMaxCategories) {
      note("many-categories", Severity::Info, plan,
           fmt::format("has more than {0} categories; the commonest {0} are kept, and the others "
                       "count as unknown",
                       kMaxCategories),
           "");
    } else if (!encoding.is_index && is_sparse(encoding.values, 2) && !plan.literal) {
      note("many-categories", Severity::Warning, plan,
           fmt::format("has {} categories in {} rows", encoding.values.size(), rows_),
           "If they are names or ids, leave the column out with --ignore.");
    }
  }

  ColumnEncoding encoding_of(const Column& column, const ColumnPlan& plan) {
    ColumnEncoding encoding{.name = file_.names()[plan.source], .kind = plan.kind};
    if (plan.kind == Kind::Image) return encoding;
    if (column.tokens) {
      encoding.values = column.tokens->vocabulary();
    } else if (column.categories) {
      choose_categories(column, plan, encoding);
    } else {
      if (plan.kind == Kind::Date) {
        encoding.date = column.dates.encoding(column.moments);
      } else {
        column.moments.store_in(encoding, options_.standardize);
      }
      encoding.marks_bounds = column.has_bounds;
      encoding.marks_gaps = column.has_gaps && options_.features.mark_gaps.value_or(
                                                   options_.on_bad_sample == OnBadSample::Auto);
      encoding.unit = plan.unit;
      encoding.spelling = {plan.has_commas ? plan.decimal : '\0', plan.date_order,
                           column.has_words};
    }
    if (encoding.values.empty() && column.moments.empty() && !encoding.is_index) {
      fail("{}: column {} has no {}; leave it out with --ignore", file_.path(), name(plan),
           column.tokens ? "words" : "values");
    }
    return encoding;
  }

  bool is_sparse(const std::vector<std::string>& values, std::int64_t rows_for_each) const {
    return values.size() > 20 && std::ssize(values) * rows_for_each > rows_;
  }

  void review_spellings(const std::vector<std::string>& values, const ColumnPlan& column,
                        bool are_classes) {
    std::map<std::string, std::string_view> first_of_key;
    Tally pairs;
    for (const std::string& value : values) {
      std::string key = simplified(value);
      if (key.ends_with('.')) key.pop_back();
      const auto [first, is_new] = first_of_key.emplace(std::move(key), value);
      if (is_new) continue;
      const std::string pair = in_quotes(first->second) + " and " + in_quotes(value);
      // Single letters, as in a set of handwriting, may well differ by their case.
      if (are_classes && !column.literal && first->first.size() > 2) {
        fail(
            "{}: column {} has the classes {}; spell them alike, or if they do differ, name the "
            "column with --categorical",
            file_.path(), name(column), pair);
      }
      pairs.add(pair);
    }
    if (pairs.count() == 0) return;
    note("similar-values", Severity::Warning, column,
         "has values that count as different, but look alike: " + pairs.examples(),
         "If they mean the same, spell them alike.");
  }

  void review_classes(const std::vector<std::string>& classes, const ColumnPlan& label) {
    review_spellings(classes, label, true);
    if (classes.size() == 1) {
      note("one-class", Severity::Warning, label,
           "holds the labels, and has only the class " + in_quotes(classes[0]),
           "Name the labels' column with --label.");
    } else if (is_sparse(classes, 10) && !label.literal) {
      note("many-classes", Severity::Warning, label,
           fmt::format("holds the labels, and has {} classes in {} rows", classes.size(), rows_),
           "To predict a number, pass --regression. Name another column with --label.");
    } else if (label.numeric &&
               (classes.front() != "0" || classes.back() != std::to_string(classes.size() - 1))) {
      note("classes-renumbered", Severity::Info, label,
           fmt::format("has {} classes from {} to {}, which are the model's outputs 0 to {}",
                       classes.size(), classes.front(), classes.back(), classes.size() - 1),
           "To predict the number itself, pass --regression.");
    }
  }

  const TableFile& file_;
  TablePlan& plan_;
  const DataOptions& options_;
  std::vector<Finding>& findings_;
  std::vector<Column> columns_;
  StringIndex classes_;
  std::int64_t rows_ = 0;
  std::size_t category_bytes_ = 0;
  std::size_t spare_bytes_ = 0;
  std::string storage_;
};

// For each sample, whether it is to validate. Empty if that changes nothing that is learnt here.
std::vector<bool> held_out_rows(TableFile& file, const TablePlan& plan,
                                const DataOptions& options) {
  const auto depends_on_split = [&](const ColumnPlan& input) {
    return input.kind == Kind::Text ||
           (input.kind == Kind::Category && options.features.most_one_hot > 0);
  };
  if (options.validation_split == 0 || std::ranges::none_of(plan.inputs, depends_on_split))
    return {};
  StringIndex seen;
  std::vector<std::int32_t> classes;
  std::vector<double> times;
  std::string storage;
  for_each_sample(file, plan, options.on_bad_sample, [&](const RowValues& row) {
    if (plan.time) {
      const CellValue& date = row.inputs[*plan.time];
      times.push_back(date.missing ? NAN : date.number);
      return;
    }
    const std::string_view value =
        plan.has_classes() ? category_of(row.labels[0], plan.labels[0], storage) : "";
    const std::int32_t number = find_category(seen, value);
    classes.push_back(number >= 0 ? number : seen.add(value));
  });
  if (plan.time) return latest_holdout(times, options.validation_split);
  const StringIndex sorted(sorted_values(seen, plan.has_classes() ? plan.labels[0].decimal : '.'));
  for (std::int32_t& number : classes) number = sorted.find(seen[number]);
  return stratified_holdout(classes, options.validation_split);
}

}  // namespace

Encoding learn_encoding(TableFile& file, TablePlan& plan, const DataOptions& options,
                        std::vector<Finding>& findings) {
  Learner learner(file, plan, options, findings);
  const std::vector<bool> held_out = held_out_rows(file, plan, options);
  std::size_t sample = 0;
  for_each_sample(file, plan, options.on_bad_sample, [&](const RowValues& row) {
    learner.add(row, !held_out.empty() && held_out.at(sample++));
  });
  return learner.finish();
}

}  // namespace surefit
