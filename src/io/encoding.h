#pragma once

// What is learnt from a training set. Other data is read by it, so that a model sees the same
// columns, categories and ids in each, and it is saved with the model.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/image/pixel_rules.h"
#include "surefit/data_options.h"

namespace surefit {

struct WordPieces;

/// How a time, in seconds since 1970 by the clock as it is written, becomes numbers: its trend,
/// (time - origin) / span, and then a sine and a cosine for each period.
struct DateEncoding {
  double origin = 0;
  double span = 1;
  std::vector<double> periods{};  ///< In seconds.
};

/// How the training set wrote a column, for cells of other data that could be read in two ways.
struct ColumnSpelling {
  char decimal = 0;  ///< 0 unless it had commas in its numbers.
  DateOrder date_order = DateOrder::Unknown;
  bool has_words = false;  ///< Whether words among its numbers or dates stood for missing values.
};

/// A table's column, or a feature of tf.Example. An input row is its columns side by side: see
/// io/input_layout.h.
struct ColumnEncoding {
  enum class Kind {
    Number,    ///< `width` values, each (x - shift) / scale.
    Category,  ///< One-hot over `values`. Any other value is all zeros. See `is_index`.
    Text,      ///< As `Encoding::text` says. Token i + 2 is `values[i]`.
    Image,     ///< An image's file or its bytes, as `Encoding::image` says.
    Date,      ///< As `date` says. A missing one is all zeros.
  };

  std::string name;
  Kind kind = Kind::Number;
  std::int64_t width = 1;
  double mean = 0;  ///< What fills a missing number.
  double shift = 0;
  double scale = 1;
  std::vector<std::string> values{};
  /// Of a Category: it is one number, i + 1 for `values[i]` and 0 for any other value.
  bool is_index = false;
  /// Of a Number: an input follows it that is -1 for "<5", 1 for ">5" and 0 for "5".
  bool marks_bounds = false;
  /// Of a Number or a Date: its last input is 1 if the value is missing.
  bool marks_gaps = false;
  std::string unit{};  ///< Of a Number, such as "kg" or "$".
  DateEncoding date{};
  ColumnSpelling spelling{};

  bool is_scaled() const { return shift != 0 || scale != 1; }
};

struct Encoding {
  std::vector<ColumnEncoding>
      columns{};                       ///< An image folder has one Image, a text folder one Text.
  std::string label{};                 ///< The name of the labels' column, if they have one.
  std::vector<std::string> classes{};  ///< By class number. Empty if the labels are numbers.
  TextOptions text{};
  ImageOptions image{};
  /// A pretrained model's tokenizer, which replaces the `values` of the one Text column. The names
  /// of that column and of the label are then only preferences, since other data may name them
  /// otherwise.
  std::shared_ptr<const WordPieces> word_pieces{};
  PixelRules pixels{};
  /// If this was learnt anew from a part of a data set, the Encoding of the whole set. It is not
  /// saved.
  std::shared_ptr<const Encoding> whole{};
  /// The columns that are predicted beside `label`. With any, a sample's label is float32
  /// [1 + more_labels.size()], and there are no classes.
  std::vector<std::string> more_labels{};
  /// Of several labels: whether each is 0 for no or 1 for yes, and not an amount.
  bool labels_are_flags = false;
  /// The unit of each label that is an amount, such as "$". Empty if none has one.
  std::vector<std::string> label_units{};
  std::vector<std::string> id_columns{};  ///< To carry into the predictions.

  bool has(ColumnEncoding::Kind kind) const {
    return std::ranges::count(columns, kind, &ColumnEncoding::kind) > 0;
  }
  /// Standardized arrays have a column for each index of their last axis, and no named label.
  bool is_of_arrays() const {
    return label.empty() && classes.empty() && !columns.empty() &&
           std::ranges::count(columns, ColumnEncoding::Kind::Number, &ColumnEncoding::kind) ==
               std::ssize(columns);
  }
  /// Whether the columns and the classes have yet to be learnt.
  bool is_only_tokenizer() const { return word_pieces && columns.empty(); }
};

using SharedEncoding = std::shared_ptr<const Encoding>;

}  // namespace surefit
