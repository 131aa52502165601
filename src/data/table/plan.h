#pragma once

// Which of a file's columns are read, and as what.

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "io/encoding.h"

namespace surefit {

struct ColumnPlan {
  std::size_t source = 0;  ///< The file's column.
  /// Classes are a Category.
  ColumnEncoding::Kind kind = ColumnEncoding::Kind::Number;
  char decimal = '.';
  bool numeric = false;  ///< Of a Category: whether its values must be numbers.
  bool literal = false;  ///< Of a Category: whether "NA" and its like are values.
  std::string unit{};    ///< Of a Number.
  bool is_flag = false;  ///< Of a label that is a Number: whether it is yes or no.
  DateOrder date_order = DateOrder::Unknown;
  bool has_commas = false;   ///< Of a Number: whether any has one.
  bool takes_words = false;  ///< Of a Number or a Date: whether a word counts as missing.
  bool expects_gaps = true;  ///< False if a model has no way to tell a gap from the mean.
};

/// A cell's file is `folder` + the cell + `extension`.
struct ImagePaths {
  std::string folder;  ///< Absolute.
  std::string extension;

  std::string path_of(std::string_view cell) const;
};

struct TablePlan {
  std::vector<ColumnPlan> inputs;  ///< In the order of the Encoding's columns.
  std::vector<ColumnPlan> labels{};
  std::vector<std::size_t> ids{};  ///< The file's columns that are carried into predictions.
  /// Among the inputs: the dates in whose order the rows are.
  std::optional<std::size_t> time{};
  std::optional<ImagePaths> images{};  ///< If the only input is an Image.

  bool has_classes() const {
    return !labels.empty() && labels[0].kind == ColumnEncoding::Kind::Category;
  }
};

}  // namespace surefit
