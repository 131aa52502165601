#include "train/task.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/errors.h"
#include "core/shape.h"

namespace surefit {

Batching::Span Batching::span_of(std::int64_t epoch, std::int64_t rows) const {
  check_batch_size(batch_size);
  const std::int64_t batches = (rows - 1) / batch_size + 1;
  const std::int64_t steps = std::min(steps_per_epoch.value_or(batches), batches);
  if (steps < 1) fail("steps_per_epoch must be positive, got {}", steps);
  const std::int64_t epochs = ceil_div(batches, steps);
  const std::int64_t first = (epoch - first_epoch) % epochs * steps;
  return {first_epoch + (epoch - first_epoch) / epochs, first, std::min(steps, batches - first)};
}

Rows all_rows(const Tensors& arrays, const std::vector<std::string>& names) {
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const Tensor& array = arrays[i];
    if (!array.defined()) fail("{} is an undefined tensor", names[i]);
    if (array.rank() == 0 || array.dim(0) == 0) {
      fail("{} has no rows: its shape is {}", names[i], to_string(array.shape()));
    }
    if (array.dim(0) != arrays[0].dim(0)) {
      fail("{} has {} rows but {} has {}; they must match", names[0], arrays[0].dim(0), names[i],
           array.dim(0));
    }
  }
  const std::int64_t count = arrays.at(0).dim(0);
  constexpr std::int64_t kMaxRows = std::numeric_limits<std::int32_t>::max();
  if (count > kMaxRows) fail("{} has {} rows; the limit is {}", names[0], count, kMaxRows);
  return {arrays, 0, count};
}

Rows split_off(Rows& rows, double fraction) {
  if (!(fraction >= 0 && fraction < 1)) {
    fail("validation_split must be at least 0 and below 1, got {}", fraction);
  }
  const auto kept =
      static_cast<std::int64_t>(std::floor(static_cast<double>(rows.count) * (1 - fraction)));
  if (kept == 0 || kept == rows.count) {
    fail("validation_split {} of {} rows leaves none for {}", fraction, rows.count,
         kept == 0 ? "training" : "validation");
  }
  Rows rest{rows.arrays, rows.first + kept, rows.count - kept};
  rows.count = kept;
  return rest;
}

void check_batch_size(std::int64_t batch_size) {
  if (batch_size < 1) fail("batch_size must be positive, got {}", batch_size);
}

}  // namespace surefit
