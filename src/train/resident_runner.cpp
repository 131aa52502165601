#include "train/resident_runner.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/errors.h"
#include "core/tensor_impl.h"
#include "ir/variable_impl.h"
#include "ops/indexing.h"
#include "ops/layout.h"
#include "runtime/phase_timer.h"
#include "runtime/step.h"
#include "surefit/ops.h"
#include "surefit/random.h"
#include "train/step_cache.h"
#include "train/step_plans.h"

namespace surefit {
namespace {

/// The type that a plan is told a table has. A step only gathers from it, so it may have fewer
/// rows, and the plan then serves a later run on more data or less.
TensorType with_room(const TensorType& table) {
  TensorType roomy = table;
  roomy.shape[0] =
      static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(table.shape[0])));
  // Positions past this take longer to compute.
  return std::in_range<std::int32_t>(roomy.size()) ? roomy : table;
}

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
        full_steps_(rows_ / batching.batch_size),
        plans_(plans_of(step_function_)) {
    forget_stale_traces(step_function_);
    if (batching.shuffle_seed) {
      order_ = Variable(zeros({rows_}, DType::Int32), "order", false);
      keys_.emplace(*batching.shuffle_seed);
    }
    try {
      compile();
    } catch (...) {
      plans_->rest();
      throw;
    }
  }
  ~ResidentRunner() override { plans_->rest(); }
  ResidentRunner(const ResidentRunner&) = delete;
  ResidentRunner& operator=(const ResidentRunner&) = delete;

  std::optional<std::int64_t> steps() const override { return span_.count; }

  Variables changed() const override {
    if (step_function_.eager) fail("a run with checkpoints needs a step that can be traced");
    return plans_->changed_by(full_step_ ? *full_step_ : *last_step_);
  }

  void begin(std::int64_t epoch, std::int64_t skipped) override {
    span_ = batching_.span_of(epoch, rows_);
    if (keys_ && span_.pass != next_pass_) {
      const auto jump = static_cast<std::int32_t>(span_.pass - next_pass_);
      keys_->state().assign_add(Tensor::from<std::int32_t>({0, jump}));
    }
    // It follows `keys_` at once, so that this call can be repeated after a refusal.
    next_pass_ = span_.pass;
    begin_.value().run();
    ++next_pass_;
    if (!step_function_.eager) plans_->reset_metrics();
    if (step_function_.eager && step_function_.reset_metrics) step_function_.reset_metrics();
    next_ = span_.first + skipped;
    if (next_ > 0 && next_ < end()) plans_->cursor().assign_add(next_ * batching_.batch_size);
  }

  Input await(std::chrono::milliseconds /*patience*/) override {
    return next_ < end() ? Input::Ready : Input::Over;
  }

  std::int64_t run(std::int64_t most) override {
    const std::int64_t count = std::min(most, steps_alike());
    if (step_function_.eager) {
      take_step(tables(), next_size());
    } else {
      next_plan()->run(arguments(), count);
    }
    next_ += count;
    return count;
  }

  std::int64_t steps_that_share_work() const override { return plans_->steps_that_share_work(); }

  UpcomingStep upcoming() override {
    if (step_function_.eager) return {};
    UpcomingStep next{.plan = next_plan(), .steps = steps_alike()};
    if (next.plan->is_verified() && !step_function_.is_shared) return next;
    next.arguments = arguments();
    next.function = as_function(step_function_);
    next.batch = [this] {
      Tensors batch;
      for (const Tensor& array : originals_)
        batch.push_back(narrow(array, 0, data_.first, next_size()));
      return batch;
    };
    for (std::size_t i = 0; i < originals_.size(); ++i)
      next.originals.emplace_back(data_.arrays[i], originals_[i]);
    return next;
  }

  bool refresh() override {
    if (rows_watch_.changed()) upload();
    if (!version_watch_.changed()) return false;
    const PartScope part(Breakdown::Startup);
    forget_stale_traces(step_function_);
    plans_->clear();
    step_function_.eager = false;
    try {
      compile();
    } catch (const Untraceable&) {
      step_function_.eager = true;
      compile();
    }
    return true;
  }

  bool can_leave_gpu() const override {
    return options_.device.value().is_gpu() && !step_function_.eager;
  }

  void move_to_cpu() override {
    data_.arrays = originals_;
    for (Tensor& array : data_.arrays) array = transfer(array, Device::cpu());
    options_ = {.device = Device::cpu()};
    compile();
  }

  Logs read() override {
    return step_function_.eager ? read_eagerly(step_function_, options_.device.value())
                                : plans_->read_metrics();
  }

 private:
  /// The arrays, and then the order if there is one.
  Tensors tables() const {
    Tensors all = data_.arrays;
    if (!order_.defined()) return all;
    order_.move_to(options_.device.value());
    const VariableImpl& order = VariableImpl::of(order_);
    all.push_back(TensorImpl::make(order.type, order.device, order.storage));
    return all;
  }

  /// Replicas would copy arguments for every run, so a shared step holds its tables as constants.
  Tensors arguments() const { return step_function_.is_shared ? Tensors() : tables(); }

  void take_step(const Tensors& tables, std::int64_t size) {
    const Tensor start = plans_->cursor();
    Tensor chosen = start + arange(size);
    if (order_.defined()) chosen = gather_unchecked(tables.back(), chosen);
    Tensors batch;
    for (std::size_t i = 0; i < data_.arrays.size(); ++i)
      batch.push_back(gather_unchecked(tables[i], chosen));
    step_function_.step(batch);
    plans_->cursor().assign(start + size);
  }

  std::shared_ptr<Plan> plan_for(std::int64_t size, Tier tier) {
    Types types;
    std::string key = order_.defined() ? "shuffled" : "in order";
    for (const Tensor& table : arguments())
      append_key(key, types.emplace_back(with_room(type_of(table))));
    BatchType batch = row_types(data_.arrays);
    for (TensorType& type : batch) type = stacked(type, size);
    return plans_->find(
        key, batch, types, [=] { return tier; },
        [&](const Tensors& given) {
          Tensors own = data_.arrays;
          if (order_.defined() && step_function_.is_shared) own.push_back(order_);
          take_step(step_function_.is_shared ? own : given, size);
        });
  }

  void compile() {
    // The old plans give their memory back before the new ones take theirs.
    full_step_.reset();
    last_step_.reset();
    plans_->use(options_);
    if (!step_function_.eager) {
      if (full_steps_ > 0) full_step_ = plan_for(batching_.batch_size, Tier::ByHistory);
      if (const std::int64_t rest = rows_ % batching_.batch_size; rest > 0)
        last_step_ = plan_for(rest, full_steps_ > 0 ? Tier::Generic : Tier::ByHistory);
      plans_->compile_metrics(step_function_);
    }
    const auto begin = [&] {
      if (keys_) order_.assign(random::permutation(keys_->next(), rows_) + data_.first);
      plans_->cursor().assign(keys_ ? 0 : data_.first);
    };
    begin_.emplace(begin, options_, Tier::Generic);
  }

  /// Captured graphs hold the addresses of the device's copies, so those are overwritten in place.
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
  std::int64_t next_size() const {
    return next_ < full_steps_ ? batching_.batch_size : rows_ % batching_.batch_size;
  }

  const std::shared_ptr<Plan>& next_plan() const {
    const std::shared_ptr<Plan>& plan = next_ < full_steps_ ? full_step_ : last_step_;
    plan->prepare_for(steps_alike());
    return plan;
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
  /// Its cursor is a position in the order when shuffling, and a row of the arrays otherwise.
  std::shared_ptr<StepPlans> plans_;
  Variable order_;
  std::optional<random::Generator> keys_;
  std::optional<Step> begin_;
  std::shared_ptr<Plan> full_step_;
  std::shared_ptr<Plan> last_step_;
};

}  // namespace

std::unique_ptr<EpochRunner> make_resident_runner(const Phase& phase, const Rows& rows,
                                                  const Batching& batching,
                                                  const CompileOptions& options) {
  return std::make_unique<ResidentRunner>(phase, rows, batching, options);
}

}  // namespace surefit
