#include "train/streamed_runner.h"

#include <algorithm>
#include <utility>

#include "core/errors.h"
#include "ir/trace.h"
#include "ops/indexing.h"
#include "runtime/phase_timer.h"
#include "runtime/plan.h"
#include "surefit/ops.h"
#include "train/step_graphs.h"

namespace surefit {
namespace {

constexpr std::size_t kMostPlans = 32;

/// Batch number `position` of a staging buffer's table.
Tensor batch_in(const Tensor& table, const Tensor& position, const Shape& shape) {
  const std::int64_t rows = shape.empty() ? 1 : shape[0];
  return reshape(
      table.dim(0) == rows ? table : gather_unchecked(table, position * rows + arange(rows)),
      shape);
}

}  // namespace

StreamedRunner::StreamedRunner(StepFunction step_function, const CompileOptions& options)
    : step_function_(std::move(step_function)),
      version_watch_(step_function_.version),
      options_(options),
      device_(options.device.value()),
      cursor_(zeros({}, DType::Int32), "cursor", false),
      plans_(kMostPlans),
      prefetcher_(device_) {}

void StreamedRunner::set_source(std::shared_ptr<BatchSource> source, Version rows_version) {
  prefetcher_.stop();
  source_ = std::move(source);
  rows_watch_ = VersionWatch(std::move(rows_version));
}

void StreamedRunner::compile_expected() {
  for (const BatchType& type : source_->expected()) plan_for(type);
}

Variables StreamedRunner::changed() const {
  if (step_function_.eager || !changed_) {
    fail("a run with checkpoints needs a step that can be traced, and data whose shapes are known");
  }
  return *changed_;
}

std::shared_ptr<Plan> StreamedRunner::plan_for(const BatchType& type) {
  if (step_function_.eager) return nullptr;
  std::string key;
  for (const TensorType& array : type) append_key(key, array);
  try {
    if (plans_.find(key) == nullptr) compile(type, key);
  } catch (const Untraceable&) {
    step_function_.eager = true;
  }
  return plans_.find(key);
}

void StreamedRunner::compile(const BatchType& type, const std::string& key) {
  const PartScope part(Breakdown::Startup);
  const auto step = [&](const Tensors& contents) {
    const Tensor position = cursor_;
    Tensors batch;
    for (std::size_t i = 0; i < type.size(); ++i) {
      batch.push_back(batch_in(contents[i + 1], position, type[i].shape));
    }
    step_function_.step(batch);
    cursor_.assign(where(position + 1 < contents[0], position + 1, 0));
    return Tensors{};
  };
  Graph graph = trace(step, StagingBuffer::contents_for(type));
  Variables changed;
  for (const State& state : graph.states) {
    if (state.changes() && !state.variable.same_as(cursor_)) changed.push_back(state.variable);
  }
  plans_.insert(key, std::make_shared<Plan>(std::move(graph), options_.device.value(), options_));

  if (!changed_) {
    // These come after a step, whose tracing may be what creates the metrics' variables.
    if (step_function_.reset_metrics) reset_.emplace(step_function_.reset_metrics, options_);
    read_.emplace(step_function_, options_);
    changed_ = std::move(changed);
  }
  if (++compilations_ == kMostPlans + 1) {
    note({.id = "many-shapes",
          .severity = Severity::Warning,
          .message = fmt::format("the step has been compiled {} times, since each new shape of "
                                 "batch needs that, and only {} are kept",
                                 compilations_, kMostPlans),
          .fix = "pad the batches to a few fixed shapes"});
  }
}

void StreamedRunner::begin(std::int64_t epoch, std::int64_t skipped) {
  if (buffer_ != nullptr) cursor_.assign(Tensor::from<std::int32_t>({0}, {}));
  buffer_ = nullptr;
  needs_reset_ = skipped == 0 && step_function_.reset_metrics;
  epoch_ = epoch;
  done_ = skipped;
  prefetcher_.start(*source_, epoch, skipped);
}

EpochRunner::Input StreamedRunner::await(std::chrono::milliseconds patience) {
  if (buffer_ != nullptr) return Input::Ready;
  StagingBuffer* next = prefetcher_.take(patience);
  if (next == nullptr) return prefetcher_.is_over() ? Input::Over : Input::Late;
  const PartScope part(Breakdown::Compute);  // The device is at work, or about to be.
  contents_ = next->send();
  buffer_ = next;
  used_ = 0;
  return Input::Ready;
}

std::int64_t StreamedRunner::run(std::int64_t most) {
  const std::shared_ptr<Plan> plan = plan_for(buffer_->type());
  if (std::exchange(needs_reset_, false))
    plan ? reset_.value().run() : step_function_.reset_metrics();
  const std::int64_t count = plan ? std::min(most, buffer_->count() - used_) : 1;
  if (plan) {
    plan->run(contents_, count);
  } else {
    step_function_.step(copy_of_next_batch());
  }
  used_ += count;
  done_ += count;
  if (used_ == buffer_->count()) buffer_ = nullptr;
  return count;
}

UpcomingStep StreamedRunner::upcoming() {
  return {plan_for(buffer_->type()), contents_, buffer_->count() - used_};
}

bool StreamedRunner::refresh() {
  if (rows_watch_.changed() && !prefetcher_.is_over()) {
    // What was gathered ahead has the old values.
    begin(epoch_, done_);
    while (await(std::chrono::seconds(1)) == Input::Late) continue;
  }
  if (!version_watch_.changed()) return false;
  forget_traces(step_function_);
  step_function_.eager = false;
  plans_ = PlanCache(kMostPlans);
  compilations_ = 0;
  changed_.reset();
  // Eager steps leave the cursor where it was.
  const auto position =
      static_cast<std::int32_t>(buffer_ != nullptr && !prefetcher_.is_over() ? used_ : 0);
  cursor_.assign(Tensor::from<std::int32_t>({position}, {}));
  compile_expected();
  return true;
}

void StreamedRunner::move_to_cpu() {
  options_ = {.device = Device::cpu()};
  plans_ = PlanCache(kMostPlans);
  compilations_ = 0;
  if (reset_) reset_.emplace(step_function_.reset_metrics, options_);
  if (read_) read_.emplace(step_function_, options_);
}

Tensors StreamedRunner::copy_of_next_batch() const {
  Tensors batch;
  for (const TensorType& type : buffer_->type()) {
    const auto* table = static_cast<const std::byte*>(contents_[batch.size() + 1].data());
    batch.push_back(uninitialized(type, device_));
    copy_bytes(device_, mutable_data(batch.back()), device_, table + used_ * type.bytes(),
               type.bytes());
  }
  return batch;
}

Logs StreamedRunner::read() {
  return step_function_.eager ? read_eagerly(step_function_, device_) : read_.value()();
}

void StreamedRunner::abandon() noexcept {
  // The staging buffer that is in use came before those that the prefetcher still holds.
  if (buffer_ != nullptr && !prefetcher_.is_over()) buffer_->give_back(*source_, used_);
  prefetcher_.stop();
}

}  // namespace surefit
