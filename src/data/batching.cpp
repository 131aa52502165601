#include "data/batching.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/errors.h"
#include "ir/eager_scope.h"
#include "surefit/random.h"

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

void check_batch_size(std::int64_t batch_size) {
  if (batch_size < 1) fail("batch_size must be positive, got {}", batch_size);
}

TensorType stacked(TensorType row, std::int64_t count) {
  row.shape.insert(row.shape.begin(), count);
  return row;
}

std::vector<TensorType> row_types(const Tensors& arrays) {
  std::vector<TensorType> types;
  for (const Tensor& array : arrays) {
    types.push_back({{array.shape().begin() + 1, array.shape().end()}, array.dtype()});
  }
  return types;
}

OrderedSource::OrderedSource(std::vector<TensorType> row, std::int64_t rows,
                             const Batching& batching)
    : row_types_(std::move(row)),
      rows_(rows),
      batching_(batching),
      span_(batching.span_of(batching.first_epoch, rows)) {}

std::vector<BatchType> OrderedSource::expected() const {
  std::vector<BatchType> types;
  const std::int64_t rest = rows_ % batching_.batch_size;
  if (rest < rows_) types.push_back(type_for(batching_.batch_size));
  if (rest > 0) types.push_back(type_for(rest));
  return types;
}

void OrderedSource::begin(std::int64_t epoch) {
  span_ = batching_.span_of(epoch, rows_);
  skipped_ = 0;
  order_.clear();
  if (batching_.shuffle_seed) {
    const EagerScope eager;
    const random::Generator keys(*batching_.shuffle_seed);
    keys.state().assign_add(Tensor::from<std::int32_t>({0, static_cast<std::int32_t>(span_.pass)}));
    order_ = random::permutation(keys.next(), rows_).to_vector<std::int32_t>();
  }
  arrange(order_, span_.pass);
}

void OrderedSource::produce(BatchSink& sink) {
  for (std::int64_t step = skipped_; step < span_.count; ++step) {
    const std::int64_t first = (span_.first + step) * batching_.batch_size;
    Batch batch{span_.pass, first, std::min(batching_.batch_size, rows_ - first), {}};
    if (!order_.empty()) batch.shuffled = std::span(order_).subspan(first, batch.size);
    const auto fill = [&](auto arrays) { write(batch, arrays, sink.spare_threads()); };
    if (!sink.put(batch_type(batch), fill)) return;
  }
}

BatchType OrderedSource::type_for(std::int64_t size) const {
  BatchType types;
  for (const TensorType& row : row_types_) types.push_back(stacked(row, size));
  return types;
}

}  // namespace surefit
