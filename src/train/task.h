#pragma once

// What a way in hands to the training loop, which knows nothing of models or layers.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "surefit/history.h"
#include "surefit/tensor.h"

namespace surefit {

class BatchSource;

/// The work done on each batch. Unless it is eager, all three functions are traced, so all state is
/// in variables.
struct Task {
  /// Adds to the metrics and, in training, takes a step. While it is traced it may throw
  /// Untraceable, and the task is eager from then on.
  std::function<void(const Tensors& batch)> step;
  /// May be empty, if an observer does that.
  std::function<void()> reset_metrics;
  /// Scalars.
  std::function<NamedTensors()> read_metrics;
  /// The functions are called each time, with a batch that is on the device and theirs to keep.
  bool eager = false;
};

class Untraceable : public Error {
 public:
  Untraceable() : Error("the step cannot be traced") {}
};

/// A run of rows of some arrays, which all have the same first axis. The arrays are not copied.
struct Rows {
  Tensors arrays;
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// A task and its data: the source if there is one, and otherwise the rows.
struct Phase {
  Task task;
  Rows rows{};
  std::shared_ptr<BatchSource> source{};
};

/// How rows become epochs of batches.
struct Batching {
  std::int64_t batch_size = 32;
  /// Each pass over the rows has an order that depends only on this and on the pass's number.
  /// Without it the rows are taken in order.
  std::optional<std::uint64_t> shuffle_seed{};
  /// With this, as in Keras, an epoch goes on where the last one ended, and is short if the pass
  /// ends first.
  std::optional<std::int64_t> steps_per_epoch{};
  std::int64_t first_epoch = 0;  ///< It begins a pass, of the same number.

  /// An epoch's part of a pass, in batches.
  struct Span {
    std::int64_t pass = 0;
    std::int64_t first = 0;
    std::int64_t count = 0;
  };
  /// Throws unless the sizes are positive.
  Span span_of(std::int64_t epoch, std::int64_t rows) const;
};

/// Every row. Throws unless the arrays have the same number of rows, from 1 to 2^31 - 1. Errors
/// call each array by its entry in `names`.
Rows all_rows(const Tensors& arrays, const std::vector<std::string>& names);

/// Takes the last rows off `rows`, leaving floor(count * (1 - fraction)), and returns them.
Rows split_off(Rows& rows, double fraction);

/// Throws unless the size is positive.
void check_batch_size(std::int64_t batch_size);

}  // namespace surefit
