#pragma once

// What the arrays of a batch are to the model.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "diagnostics/guards/excerpt.h"
#include "diagnostics/guards/graph_analysis.h"
#include "io/encoding.h"

namespace surefit::guards {

struct InputRole {
  enum class Use { Amounts, Ids, Unknown };

  std::size_t array;
  Use use;
  bool series;          ///< Whether its rows may be windows on a series in time.
  bool slides = false;  ///< Whether they surely are windows, since each overlaps the one before.
};

struct LabelRole {
  enum class Use { Classes, Amounts, Unknown };

  std::size_t array;
  Use use = Use::Unknown;
  std::int64_t units = 0;  ///< The last axis of the predictions, or 0 if that is not known.
};

struct Roles {
  std::vector<InputRole> inputs;
  std::vector<LabelRole> labels;
  SharedEncoding encoding{};  ///< Of the data, if it has one.

  bool has_series() const;
  /// Such as `column "price"`, or for arrays "columns 3, 4 (counted from 0)".
  std::string name_of_columns(const Indices& places) const;
  /// Such as `class "cat"`, or for arrays "class 1".
  std::string name_of_class(std::int64_t number) const;
};

/// `step` is null if it runs eagerly. The first array is then the input and, if there is just one
/// more, that is the labels.
Roles roles_of(const GraphAnalysis* step, const Rows& training);

/// Such as "the input" or "array 1 of the data".
std::string name_of_input(std::size_t array);

/// The class of each of these rows, under any loss. Empty if the labels are amounts, sequences or
/// sets of classes.
Indices row_classes(const Tensor& labels, std::span<const std::int64_t> rows,
                    const LabelRole& role);

}  // namespace surefit::guards
