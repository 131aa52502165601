#include "data/table/learn.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "data/holdout.h"
#include "data/moments.h"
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
  Learner(const TableFile& file, const TablePlan& plan, const DataOptions& options,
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
      if (cell.missing) continue;
      if (column.tokens) {
        if (!validates) column.tokens->count(cell.text);
      } else if (column.categories) {
        add_value(*column.categories, kMaxCategories, cell, plan_.inputs[i], row.line,
                  "pass --ignore or --text for the column");
      } else {
        column.moments.add(cell.number);
      }
    }
    if (has_classes()) {
      add_value(classes_, kMaxClasses, row.label, plan_.label.value(), row.line,
                "pass --regression to predict a number, or name the labels' column with --label");
    }
  }

  Encoding finish() {
    Encoding encoding{.text = options_.text};
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      encoding.columns.push_back(encoding_of(columns_[i], plan_.inputs[i]));
    }
    if (plan_.label) encoding.label = file_.names()[plan_.label->source];
    if (has_classes()) {
      encoding.classes = sorted_values(classes_, plan_.label.value().decimal);
      review_classes(encoding.classes, plan_.label.value());
    }
    return encoding;
  }

 private:
  struct Column {
    Moments moments;
    std::unique_ptr<StringIndex> categories;
    std::unique_ptr<TokenCounter> tokens;
  };

  bool has_classes() const { return plan_.label && plan_.label->kind == Kind::Category; }
  std::string name(const ColumnPlan& column) const {
    return in_quotes(file_.names()[column.source]);
  }
  void note(const char* id, Severity severity, const ColumnPlan& column, const std::string& what,
            const char* fix) {
    findings_.push_back(
        {id, severity, fmt::format("{}: column {} {}", file_.path(), name(column), what), fix});
  }

  void add_value(StringIndex& values, std::int32_t most, const CellValue& cell,
                 const ColumnPlan& column, std::int64_t line, std::string_view fix) {
    const std::string_view value = category_of(cell, column, storage_);
    if (values.find(value) >= 0) return;
    category_bytes_ += value.size() + sizeof(std::string);
    const std::string excess =
        values.size() == most ? fmt::format("more than {} different values", most)
        : value.size() > kMaxCategoryBytes
            ? fmt::format("a value of over {} bytes", kMaxCategoryBytes)
        : category_bytes_ > kMaxBytesOfAllCategories
            ? fmt::format("over {} MiB of categories in all", kMaxBytesOfAllCategories >> 20)
            : "";
    if (!excess.empty()) {
      fail("{}: line {}, column {}: {} makes {}, the limit; {}", file_.path(), line, name(column),
           in_quotes(value), excess, fix);
    }
    values.add(value);
  }

  ColumnEncoding encoding_of(const Column& column, const ColumnPlan& plan) {
    ColumnEncoding encoding{.name = file_.names()[plan.source], .kind = plan.kind};
    if (column.tokens) {
      encoding.values = column.tokens->vocabulary();
    } else if (column.categories) {
      encoding.values = sorted_values(*column.categories, plan.decimal);
      review_spellings(encoding.values, plan, false);
      if (is_sparse(encoding.values, 2) && !plan.literal) {
        note("many-categories", Severity::Warning, plan,
             fmt::format("has {} categories in {} rows", encoding.values.size(), rows_),
             "If they are names, dates or numbers with units, convert them or pass --ignore.");
      }
    } else {
      column.moments.store_in(encoding, options_.standardize);
    }
    if (encoding.values.empty() && column.moments.empty()) {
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
  const TablePlan& plan_;
  const DataOptions& options_;
  std::vector<Finding>& findings_;
  std::vector<Column> columns_;
  StringIndex classes_;
  std::int64_t rows_ = 0;
  std::size_t category_bytes_ = 0;
  std::string storage_;
};

// For each sample, whether it is to validate. Empty if that changes nothing that is learnt here.
std::vector<bool> held_out_rows(TableFile& file, const TablePlan& plan,
                                const DataOptions& options) {
  if (options.validation_split == 0 ||
      std::ranges::count(plan.inputs, Kind::Text, &ColumnPlan::kind) == 0) {
    return {};
  }
  const bool has_classes = plan.label && plan.label->kind == Kind::Category;
  StringIndex seen;
  std::vector<std::int32_t> classes;
  std::string storage;
  for_each_sample(file, plan, options.on_bad_sample, [&](const RowValues& row) {
    classes.push_back(seen.add(has_classes ? category_of(row.label, *plan.label, storage) : ""));
  });
  const StringIndex sorted(sorted_values(seen, has_classes ? plan.label->decimal : '.'));
  for (std::int32_t& number : classes) number = sorted.find(seen[number]);
  return stratified_holdout(classes, options.validation_split);
}

}  // namespace

Encoding learn_encoding(TableFile& file, const TablePlan& plan, const DataOptions& options,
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
