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

/// A table's column, or a feature of tf.Example. An input row is its columns side by side.
struct ColumnEncoding {
  enum class Kind {
    Number,    ///< `width` values, each (x - shift) / scale.
    Category,  ///< One-hot over `values`. Any other value is all zeros.
    Text,      ///< As `Encoding::text` says. Token i + 2 is `values[i]`.
    Image,     ///< JPEG or PNG bytes, as `Encoding::image` says.
  };

  std::string name;
  Kind kind = Kind::Number;
  std::int64_t width = 1;
  double mean = 0;  ///< What fills a missing number.
  double shift = 0;
  double scale = 1;
  std::vector<std::string> values{};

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
