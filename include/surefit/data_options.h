#pragma once

// How files become samples. An option that the data cannot obey is refused. See docs/data.md.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace surefit {

/// What to do about a missing value, or a file or record that cannot be read. Whatever is skipped
/// or filled is reported as a finding. Inputs that are opened to predict from all keep their
/// places: see `Dataset::unreadable`.
enum class OnBadSample {
  Fail,
  Skip,
  /// A number becomes its column's mean, a category "unknown", and text or an image blank. A
  /// table's row without a label is left out, and any other sample without one is an error.
  Fill,
  /// A table's missing values are filled, and its rows without a label are left out. Anything else
  /// is as with `Fail`.
  Auto,
};

enum class TextForm {
  Ids,       ///< int32 [length]. 0 pads on the right, and 1 is any token outside the vocabulary.
  MultiHot,  ///< uint8 [vocabulary_size]: 1 for each id that occurs.
};

struct TextOptions {
  TextForm form = TextForm::MultiHot;
  std::int64_t vocabulary_size = 10'000;  ///< With the ids 0 and 1.
  std::int64_t length = 200;              ///< Of `Ids`. A longer text keeps its end.
};

/// 0 means what is commonest among a sample of the images.
struct ImageOptions {
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::int64_t channels = 0;  ///< 1, 3 or 4.
};

/// Whether 01/02/2024 is in February or in January.
enum class DateOrder { Unknown, DayFirst, MonthFirst };

/// How a table is written. Each is detected if left as it is, and an error names the one to set
/// if the file is ambiguous. See docs/tables.md.
struct TableOptions {
  char delimiter = 0;
  char decimal = 0;              ///< '.' or ','. The other one may group thousands.
  std::optional<bool> header{};  ///< Whether the first row names the columns.
  std::int64_t skip_lines = 0;   ///< Lines above the table.
  bool quotes = true;            ///< If false, a quotation mark is a character like any other.
  DateOrder date_order = DateOrder::Unknown;
  std::string sheet{};  ///< Of a workbook. By default the first that is not hidden.
};

/// What a table's columns become.
struct FeatureOptions {
  /// Whether a column of numbers or dates that has gaps in the training set gets a further input,
  /// which is 1 in a gap. By default it does with `OnBadSample::Auto`.
  std::optional<bool> mark_gaps{};
  /// For a model that gives categories an Embedding: a column of more categories than this becomes
  /// one index, and numbers in a column such as "store_id" or "zip" are categories. With 0, all
  /// categories are one-hot.
  std::int64_t most_one_hot = 0;
};

struct DataOptions {
  /// The column, or the feature of a tf.Example, to predict. By default the one named "label",
  /// "class" or "target", and failing that a table's last.
  std::string label{};
  /// Whether labels are numbers to predict, and not classes. By default they are if any has a
  /// fraction or, in a table, if they take many values.
  bool regression = false;
  std::vector<std::string> ignored_columns{};
  /// These override what a column looks like.
  std::vector<std::string> categorical_columns{};
  std::vector<std::string> text_columns{};
  /// Shifts and scales each numeric column, or each place on the last axis of arrays, to the mean 0
  /// and variance 1 of the training set.
  bool standardize = false;
  OnBadSample on_bad_sample = OnBadSample::Auto;
  TextOptions text{};
  ImageOptions image{};
  TableOptions table{};
  /// Of tables and text files, by iconv's name, such as "shift_jis". UTF-8, UTF-16 and Windows-1252
  /// are detected.
  std::string charset{};
  /// For `open_splits`: the fraction of the training set that becomes the validation set. Neither
  /// the vocabulary nor the standardization is learnt from it.
  double validation_split = 0;

  // The rest is for tables.

  /// Further columns to predict beside `label`. All must be amounts, or all yes or no.
  std::vector<std::string> more_labels{};
  /// Whether labels that are whole numbers are classes, however many values they take.
  bool classification = false;
  /// To read as numbers, though they look like ids, codes or dates.
  std::vector<std::string> numeric_columns{};
  /// To leave out of the inputs, and to carry into the predictions: see `Dataset::ids`.
  std::vector<std::string> id_columns{};
  /// The column of image files to learn from. By default one whose cells name such files.
  std::string image_column{};
  /// Whether the latest rows are the ones held out, if the rows are in the order of a date.
  bool split_by_time = true;
  FeatureOptions features{};
};

}  // namespace surefit
