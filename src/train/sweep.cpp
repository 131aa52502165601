#include "train/sweep.h"

#include <algorithm>
#include <utility>

#include "ops/indexing.h"
#include "surefit/ops.h"
#include "surefit/random.h"

namespace surefit {
namespace {

Variable state(const Tensor& initial, const char* name) { return Variable(initial, name, false); }

}  // namespace

Sweep::Sweep(Task task, const Rows& rows, std::int64_t batch_size,
             std::optional<std::uint64_t> shuffle_seed, const CompileOptions& options)
    : task_(std::move(task)), batch_size_(batch_size) {
  check_batch_size(batch_size);
  full_steps_ = rows.count / batch_size;
  metrics_ = state(zeros({std::ssize(task_.metric_names)}), "metrics");

  cursor_ = state(zeros({}, DType::Int32), "cursor");
  Variable order;
  if (shuffle_seed) {
    order = state(zeros({rows.count}, DType::Int32), "order");
    keys_.emplace(*shuffle_seed);
  }

  const auto step_of = [&](std::int64_t size) {
    const auto body = [&] {
      const Tensor start = cursor_;
      Tensor chosen = start + arange(size);
      if (order.defined()) chosen = gather_unchecked(order, chosen);
      Tensors batch;
      for (const Tensor& array : rows.arrays) batch.push_back(gather_unchecked(array, chosen));
      task_.step(batch);
      cursor_.assign(start + size);
    };
    return Step(body, options);
  };
  if (full_steps_ > 0) full_step_ = step_of(batch_size);
  if (rows.count % batch_size > 0) last_step_ = step_of(rows.count % batch_size);

  // These come after the steps, whose tracing may be what creates the metrics' variables.
  begin_.emplace(
      [&] {
        if (keys_) order.assign(random::permutation(keys_->next(), rows.count) + rows.first);
        cursor_.assign(keys_ ? 0 : rows.first);
        task_.reset_metrics();
      },
      options);
  read_.emplace([&] { metrics_.assign(task_.packed_metrics()); }, options);
}

Variables Sweep::changed() const {
  Variables variables = (full_step_ ? full_step_ : last_step_)->changed();
  std::erase_if(variables, [&](const Variable& variable) { return variable.same_as(cursor_); });
  return variables;
}

void Sweep::skip_steps(std::int64_t count) {
  steps_done_ += count;
  if (steps_done_ < steps()) cursor_.assign_add(count * batch_size_);
}

void Sweep::skip_epochs(std::int64_t count) {
  if (!keys_ || count == 0) return;
  keys_->state().assign_add(Tensor::from<std::int32_t>({0, static_cast<std::int32_t>(count)}));
}

void Sweep::begin() {
  begin_->run();
  steps_done_ = 0;
}

void Sweep::run(std::int64_t count) {
  const std::int64_t end = steps_done_ + std::min(count, steps() - steps_done_);
  const std::int64_t full = std::min(end, full_steps_) - steps_done_;
  if (full > 0) full_step_->run(full);
  if (end > std::max(full_steps_, steps_done_)) last_step_->run();
  steps_done_ = end;
}

Logs Sweep::read() const {
  read_->run();
  return task_.unpack_metrics(metrics_);
}

}  // namespace surefit
