#include "train/inference.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "core/errors.h"
#include "core/tensor_impl.h"
#include "ops/eager_scope.h"

namespace surefit {
namespace {

TensorType with_rows(TensorType type, std::int64_t count) {
  type.shape[0] = count;
  return type;
}

std::size_t offset_of_row(const Tensor& array, std::int64_t row) {
  return with_rows(type_of(array), row).bytes();
}

Tensor take_rows(const Tensor& array, std::int64_t first, std::int64_t count) {
  if (count == array.dim(0)) return array;
  const TensorType type = with_rows(type_of(array), count);
  const auto* start = static_cast<const std::byte*>(array.data()) + offset_of_row(array, first);
  if (!array.device().is_gpu()) {
    return Tensor::wrap({TensorImpl::of(array).buffer, start}, type.shape, type.dtype);
  }
  // GPU kernels may count on aligned buffers, which a view would not be.
  Tensor copy = uninitialized(type, array.device());
  copy_bytes(array.device(), mutable_data(copy), array.device(), start, type.bytes());
  return copy;
}

/// Calls `visit` with each batch and the number of rows before it.
void for_each_batch(const Rows& rows, std::int64_t batch_size,
                    const std::function<void(const Tensors&, std::int64_t)>& visit) {
  for (std::int64_t done = 0; done < rows.count;) {
    const std::int64_t count = std::min(batch_size, rows.count - done);
    Tensors batch;
    for (const Tensor& array : rows.arrays) {
      batch.push_back(take_rows(array, rows.first + done, count));
    }
    visit(batch, done);
    done += count;
  }
}

}  // namespace

Evaluator::Evaluator(const Task& task, Device device)
    : task_(task),
      reset_(compile(
          [task](const Tensors&) {
            task.reset_metrics();
            return Tensors{};
          },
          {.device = device})),
      step_(compile(
          [task](const Tensors& batch) {
            task.step(batch);
            return Tensors{};
          },
          {.device = device})),
      read_(compile([task](const Tensors&) { return Tensors{task.packed_metrics()}; },
                    {.device = device})) {}

Logs Evaluator::operator()(const Rows& rows, std::int64_t batch_size) const {
  check_batch_size(batch_size);
  const EagerScope eager;
  reset_();
  for_each_batch(rows, batch_size, [&](const Tensors& batch, std::int64_t) { step_(batch); });
  return task_.unpack_metrics(read_()[0]);
}

Predictor::Predictor(std::function<Tensors(const Tensors&)> function, Device device)
    : function_(compile(std::move(function), {.device = device})) {}

Tensors Predictor::operator()(const Rows& rows, std::int64_t batch_size) const {
  check_batch_size(batch_size);
  const EagerScope eager;
  // The results gather on the device, so that the host waits for it only once.
  Tensors results;
  for_each_batch(rows, batch_size, [&](const Tensors& batch, std::int64_t done) {
    const Tensors outputs = function_(batch);
    const std::int64_t count = batch[0].dim(0);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Tensor& output = outputs[i];
      if (done == 0 && output.rank() > 0) {
        results.push_back(uninitialized(with_rows(type_of(output), rows.count), output.device()));
      }
      if (i >= results.size() || type_of(output) != with_rows(type_of(results[i]), count)) {
        fail("predict: output {} is {} for a batch of {}; expected a row of one shape for each", i,
             to_string(type_of(output)), count);
      }
      auto* start = static_cast<std::byte*>(mutable_data(results[i]));
      copy_bytes(results[i].device(), start + offset_of_row(results[i], done), output.device(),
                 output.data(), type_of(output).bytes());
    }
  });
  for (Tensor& result : results) result = transfer(result, Device::cpu());
  return results;
}

}  // namespace surefit
