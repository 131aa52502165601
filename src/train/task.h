#pragma once

// What a way in hands to the training loop, which knows nothing of models or layers.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "surefit/history.h"
#include "surefit/tensor.h"

namespace surefit {

/// The work done on each batch. All three functions are traced, so all state is in variables.
struct Task {
  /// Takes the same rows of every array. Adds to the metrics and, in training, takes a step.
  std::function<void(const Tensors& batch)> step;
  std::function<void()> reset_metrics;
  /// One scalar for each of `metric_names`.
  std::function<Tensors()> read_metrics;
  std::vector<std::string> metric_names;

  /// All metrics as one float32 vector, so that one download reads them.
  Tensor packed_metrics() const;
  /// Reads such a vector, waiting for its device.
  Logs unpack_metrics(const Tensor& packed) const;
};

/// A run of rows of some arrays, which all have the same first axis. The arrays are not copied.
struct Rows {
  Tensors arrays;
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// Every row. Throws unless the arrays have the same number of rows, from 1 to 2^31 - 1. Errors
/// call each array by its entry in `names`.
Rows all_rows(const Tensors& arrays, const std::vector<std::string>& names);

/// Takes the last rows off `rows`, leaving floor(count * (1 - fraction)), and returns them.
Rows split_off(Rows& rows, double fraction);

/// Throws unless the size is positive.
void check_batch_size(std::int64_t batch_size);

}  // namespace surefit
