#pragma once

// The arrays that a model is given, checked and laid out as the rows of one data set.

#include <cstddef>
#include <optional>
#include <vector>

#include "nn/objectives.h"
#include "train/step_function.h"

namespace surefit {

/// Which of a batch's arrays is what. The inputs come first.
struct BatchLayout {
  using Position = std::optional<std::size_t>;

  std::size_t inputs = 0;
  std::vector<Position> labels{};          ///< By output.
  std::vector<Position> sample_weights{};  ///< By output.

  bool operator==(const BatchLayout&) const = default;

  Tensors inputs_of(const Tensors& batch) const;
  /// The array at that position, or an undefined tensor if there is none.
  static Tensor at(const Tensors& batch, Position position) {
    return position ? batch[*position] : Tensor();
  }
};

struct ModelData {
  Rows rows;
  BatchLayout layout;
};

/// Throws unless there is an array for each input, all with the same rows.
Rows input_rows(const Model& model, const Tensors& x);

/// Builds the model for this data, and refuses data that does not suit it. Runs nothing.
ModelData checked_data(const Model& model, const Objectives& objectives, const Tensors& x,
                       const Tensors& y, const Tensors& sample_weight);

}  // namespace surefit
