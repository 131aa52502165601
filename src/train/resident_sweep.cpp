#include "train/resident_sweep.h"

#include <algorithm>

#include "compile/step.h"
#include "core/tensor_impl.h"
#include "ops/indexing.h"
#include "surefit/ops.h"
#include "surefit/random.h"
#include "train/metric_reader.h"

namespace surefit {
namespace {

class ResidentSweep final : public Sweep {
 public:
  ResidentSweep(Task task, Rows rows, Tensors originals, const Batching& batching,
                const CompileOptions& options)
      : task_(std::move(task)),
        data_(std::move(rows)),
        originals_(std::move(originals)),
        batching_(batching),
        rows_(data_.count),
        span_(batching.span_of(batching.first_epoch, rows_)),
        full_steps_(rows_ / batching.batch_size) {
    if (batching.shuffle_seed) {
      order_ = Variable(zeros({rows_}, DType::Int32), "order", false);
      keys_.emplace(*batching.shuffle_seed);
    }
    compile(options);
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
    const std::int64_t count = std::min(most, steps_alike());
    next_step().run(count);
    next_ += count;
    return count;
  }

  Upcoming upcoming() override {
    Upcoming next{.plan = next_step().plan(), .steps = steps_alike()};
    for (std::size_t i = 0; i < originals_.size(); ++i)
      next.originals.emplace_back(data_.arrays[i], originals_[i]);
    return next;
  }

  void move_to_cpu() override {
    data_.arrays = originals_;
    for (Tensor& array : data_.arrays) array = transfer(array, Device::cpu());
    compile({.device = Device::cpu()});
  }

  Logs read() override { return (*read_)(); }

 private:
  void compile(const CompileOptions& options) {
    const auto step_of = [&](std::int64_t size) {
      const auto body = [&] {
        const Tensor start = cursor_;
        Tensor chosen = start + arange(size);
        if (order_.defined()) chosen = gather_unchecked(order_, chosen);
        Tensors batch;
        for (const Tensor& array : data_.arrays) batch.push_back(gather_unchecked(array, chosen));
        task_.step(batch);
        cursor_.assign(start + size);
      };
      return Step(body, options);
    };
    const std::int64_t rest = rows_ % batching_.batch_size;
    if (full_steps_ > 0) full_step_ = step_of(batching_.batch_size);
    if (rest > 0) last_step_ = step_of(rest);

    // These come after the steps, whose tracing may be what creates the metrics' variables.
    begin_.emplace(
        [&] {
          if (keys_) order_.assign(random::permutation(keys_->next(), rows_) + data_.first);
          cursor_.assign(keys_ ? 0 : data_.first);
          if (task_.reset_metrics) task_.reset_metrics();
        },
        options);
    read_.emplace(task_, options);
  }

  std::int64_t end() const { return span_.first + span_.count; }
  const Step& next_step() const { return next_ < full_steps_ ? *full_step_ : *last_step_; }
  std::int64_t steps_alike() const {
    return next_ < full_steps_ ? std::min(full_steps_, end()) - next_ : 1;
  }

  Task task_;
  Rows data_;
  Tensors originals_;
  Batching batching_;
  std::int64_t rows_;
  Batching::Span span_;
  std::int64_t full_steps_;
  std::int64_t next_ = 0;       ///< A batch of the pass.
  std::int64_t next_pass_ = 0;  ///< The one that `keys_` would shuffle.
  /// A place in the order when shuffling, and a row of the arrays otherwise.
  Variable cursor_{zeros({}, DType::Int32), "cursor", false};
  Variable order_;
  std::optional<random::Generator> keys_;
  std::optional<Step> begin_;
  std::optional<Step> full_step_;
  std::optional<Step> last_step_;
  std::optional<MetricReader> read_;
};

}  // namespace

std::unique_ptr<Sweep> make_resident_sweep(const Task& task, const Rows& rows,
                                           const Tensors& originals, const Batching& batching,
                                           const CompileOptions& options) {
  return std::make_unique<ResidentSweep>(task, rows, originals, batching, options);
}

}  // namespace surefit
