#include "train/resident_runner.h"

#include <algorithm>

#include "core/errors.h"
#include "core/tensor_impl.h"
#include "ops/indexing.h"
#include "runtime/phase_timer.h"
#include "runtime/step.h"
#include "surefit/ops.h"
#include "surefit/random.h"
#include "train/metric_reader.h"
#include "train/step_graphs.h"

namespace surefit {
namespace {

class ResidentRunner final : public EpochRunner {
 public:
  ResidentRunner(const Phase& phase, Rows rows, const Batching& batching, CompileOptions options)
      : step_function_(phase.step_function),
        version_watch_(step_function_.version),
        options_(std::move(options)),
        data_(std::move(rows)),
        originals_(phase.rows.arrays),
        rows_watch_(phase.rows_version),
        batching_(batching),
        rows_(data_.count),
        span_(batching.span_of(batching.first_epoch, rows_)),
        full_steps_(rows_ / batching.batch_size) {
    if (batching.shuffle_seed) {
      order_ = Variable(zeros({rows_}, DType::Int32), "order", false);
      keys_.emplace(*batching.shuffle_seed);
    }
    compile();
  }

  std::optional<std::int64_t> steps() const override { return span_.count; }

  Variables changed() const override {
    if (step_function_.eager) fail("a run with checkpoints needs a step that can be traced");
    Variables variables = (full_step_ ? full_step_ : last_step_).value().changed();
    std::erase_if(variables, [&](const Variable& variable) { return variable.same_as(cursor_); });
    return variables;
  }

  void begin(std::int64_t epoch, std::int64_t skipped) override {
    span_ = batching_.span_of(epoch, rows_);
    if (keys_ && span_.pass != next_pass_) {
      const auto jump = static_cast<std::int32_t>(span_.pass - next_pass_);
      keys_->state().assign_add(Tensor::from<std::int32_t>({0, jump}));
    }
    begin_.value().run();
    if (step_function_.eager && step_function_.reset_metrics) step_function_.reset_metrics();
    next_pass_ = span_.pass + 1;
    next_ = span_.first + skipped;
    if (next_ > 0 && next_ < end()) cursor_.assign_add(next_ * batching_.batch_size);
  }

  Input await(std::chrono::milliseconds /*patience*/) override {
    return next_ < end() ? Input::Ready : Input::Over;
  }

  std::int64_t run(std::int64_t most) override {
    const std::int64_t count = std::min(most, steps_alike());
    if (step_function_.eager) {
      take_step(next_ < full_steps_ ? batching_.batch_size : rows_ % batching_.batch_size);
    } else {
      next_step().run(count);
    }
    next_ += count;
    return count;
  }

  UpcomingStep upcoming() override {
    if (step_function_.eager) return {};
    UpcomingStep next{.plan = next_step().plan(), .steps = steps_alike()};
    for (std::size_t i = 0; i < originals_.size(); ++i)
      next.originals.emplace_back(data_.arrays[i], originals_[i]);
    return next;
  }

  bool refresh() override {
    if (rows_watch_.changed()) upload();
    if (!version_watch_.changed()) return false;
    const PartScope part(Breakdown::Startup);
    forget_traces(step_function_);
    step_function_.eager = false;
    try {
      compile();
    } catch (const Untraceable&) {
      step_function_.eager = true;
      compile();
    }
    return true;
  }

  void move_to_cpu() override {
    data_.arrays = originals_;
    for (Tensor& array : data_.arrays) array = transfer(array, Device::cpu());
    options_ = {.device = Device::cpu()};
    compile();
  }

  Logs read() override {
    return step_function_.eager ? read_eagerly(step_function_, options_.device.value())
                                : read_.value()();
  }

 private:
  void take_step(std::int64_t size) {
    const Tensor start = cursor_;
    Tensor chosen = start + arange(size);
    if (order_.defined()) chosen = gather_unchecked(order_, chosen);
    Tensors batch;
    for (const Tensor& array : data_.arrays) batch.push_back(gather_unchecked(array, chosen));
    step_function_.step(batch);
    cursor_.assign(start + size);
  }

  void compile() {
    // The old plans give their memory back before the new ones take theirs.
    full_step_.reset();
    last_step_.reset();
    const std::int64_t rest = rows_ % batching_.batch_size;
    if (!step_function_.eager && full_steps_ > 0)
      full_step_.emplace([&] { take_step(batching_.batch_size); }, options_);
    if (!step_function_.eager && rest > 0) last_step_.emplace([&] { take_step(rest); }, options_);

    // These come after the steps, whose tracing may be what creates the metrics' variables.
    begin_.emplace(
        [&] {
          if (keys_) order_.assign(random::permutation(keys_->next(), rows_) + data_.first);
          cursor_.assign(keys_ ? 0 : data_.first);
          if (!step_function_.eager && step_function_.reset_metrics) step_function_.reset_metrics();
        },
        options_);
    if (!step_function_.eager) read_.emplace(step_function_, options_);
  }

  /// The plans hold the addresses of the device's copies, so those are overwritten in place.
  void upload() const {
    const PartScope part(Breakdown::Copies);
    for (std::size_t i = 0; i < originals_.size(); ++i) {
      const Tensor& copy = data_.arrays[i];
      if (copy.device() == originals_[i].device()) continue;
      copy_bytes(copy.device(), mutable_data(copy), originals_[i].device(), originals_[i].data(),
                 type_of(copy).bytes());
    }
  }

  std::int64_t end() const { return span_.first + span_.count; }
  const Step& next_step() const {
    return next_ < full_steps_ ? full_step_.value() : last_step_.value();
  }
  std::int64_t steps_alike() const {
    return next_ < full_steps_ && !step_function_.eager ? std::min(full_steps_, end()) - next_ : 1;
  }

  StepFunction step_function_;
  VersionWatch version_watch_;
  CompileOptions options_;
  Rows data_;
  Tensors originals_;
  VersionWatch rows_watch_;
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

std::unique_ptr<EpochRunner> make_resident_runner(const Phase& phase, const Rows& rows,
                                                  const Batching& batching,
                                                  const CompileOptions& options) {
  return std::make_unique<ResidentRunner>(phase, rows, batching, options);
}

}  // namespace surefit
