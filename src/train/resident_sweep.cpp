#include "train/resident_sweep.h"

#include <algorithm>

#include "compile/step.h"
#include "ops/indexing.h"
#include "surefit/ops.h"
#include "surefit/random.h"
#include "train/metric_reader.h"

namespace surefit {
namespace {

class ResidentSweep final : public Sweep {
 public:
  ResidentSweep(const Task& task, const Rows& rows, const Batching& batching,
                const CompileOptions& options)
      : batching_(batching),
        rows_(rows.count),
        span_(batching.span_of(batching.first_epoch, rows.count)),
        full_steps_(rows.count / batching.batch_size) {
    Variable order;
    if (batching.shuffle_seed) {
      order = Variable(zeros({rows.count}, DType::Int32), "order", false);
      keys_.emplace(*batching.shuffle_seed);
    }

    const auto step_of = [&](std::int64_t size) {
      const auto body = [&] {
        const Tensor start = cursor_;
        Tensor chosen = start + arange(size);
        if (order.defined()) chosen = gather_unchecked(order, chosen);
        Tensors batch;
        for (const Tensor& array : rows.arrays) batch.push_back(gather_unchecked(array, chosen));
        task.step(batch);
        cursor_.assign(start + size);
      };
      return Step(body, options);
    };
    const std::int64_t rest = rows.count % batching.batch_size;
    if (full_steps_ > 0) full_step_ = step_of(batching.batch_size);
    if (rest > 0) last_step_ = step_of(rest);

    // These come after the steps, whose tracing may be what creates the metrics' variables.
    begin_.emplace(
        [&] {
          if (keys_) order.assign(random::permutation(keys_->next(), rows.count) + rows.first);
          cursor_.assign(keys_ ? 0 : rows.first);
          if (task.reset_metrics) task.reset_metrics();
        },
        options);
    read_.emplace(task, options);
  }

  std::optional<std::int64_t> steps() const override { return span_.count; }

  Variables changed() const override {
    Variables variables = (full_step_ ? full_step_ : last_step_)->changed();
    std::erase_if(variables, [&](const Variable& variable) { return variable.same_as(cursor_); });
    return variables;
  }

  void begin(std::int64_t epoch, std::int64_t skipped) override {
    span_ = batching_.span_of(epoch, rows_);
    if (keys_ && span_.pass != next_pass_) {
      const auto jump = static_cast<std::int32_t>(span_.pass - next_pass_);
      keys_->state().assign_add(Tensor::from<std::int32_t>({0, jump}));
    }
    begin_->run();
    next_pass_ = span_.pass + 1;
    next_ = span_.first + skipped;
    if (next_ > 0 && next_ < end()) cursor_.assign_add(next_ * batching_.batch_size);
  }

  Input await(std::chrono::milliseconds /*patience*/) override {
    return next_ < end() ? Input::Ready : Input::Over;
  }

  std::int64_t run(std::int64_t most) override {
    const bool is_full = next_ < full_steps_;
    const std::int64_t count = is_full ? std::min(most, std::min(full_steps_, end()) - next_) : 1;
    (is_full ? full_step_ : last_step_)->run(count);
    next_ += count;
    return count;
  }

  Logs read() override { return (*read_)(); }

 private:
  std::int64_t end() const { return span_.first + span_.count; }

  Batching batching_;
  std::int64_t rows_;
  Batching::Span span_;
  std::int64_t full_steps_;
  std::int64_t next_ = 0;       ///< A batch of the pass.
  std::int64_t next_pass_ = 0;  ///< The one that `keys_` would shuffle.
  /// A place in the order when shuffling, and a row of the arrays otherwise.
  Variable cursor_{zeros({}, DType::Int32), "cursor", false};
  std::optional<random::Generator> keys_;
  std::optional<Step> begin_;
  std::optional<Step> full_step_;
  std::optional<Step> last_step_;
  std::optional<MetricReader> read_;
};

}  // namespace

std::unique_ptr<Sweep> make_resident_sweep(const Task& task, const Rows& rows,
                                           const Batching& batching,
                                           const CompileOptions& options) {
  return std::make_unique<ResidentSweep>(task, rows, batching, options);
}

}  // namespace surefit
