#pragma once

#include <memory>
#include <optional>

#include "data/device_prefetcher.h"
#include "train/epoch_runner.h"
#include "train/step_plans.h"

namespace surefit {

/// A runner over the batches of a source. The step is compiled for each type of batch when it first
/// comes, and walks through a staging buffer by a cursor on the device.
class StreamedRunner final : public EpochRunner {
 public:
  /// `options` must name the device.
  StreamedRunner(StepFunction step_function, const CompileOptions& options);
  ~StreamedRunner() override { plans_->rest(); }
  StreamedRunner(const StreamedRunner&) = delete;
  StreamedRunner& operator=(const StreamedRunner&) = delete;

  /// Changes the source and keeps the compiled steps. Null releases the present source.
  /// `rows_version` is that of the phase.
  void set_source(std::shared_ptr<BatchSource> source, Version rows_version = {});
  /// Compiles now for the batches that the source expects.
  void compile_expected();

  std::optional<std::int64_t> steps() const override { return source_->count(); }
  Variables changed() const override;
  void begin(std::int64_t epoch, std::int64_t skipped) override;
  Input await(std::chrono::milliseconds patience) override;
  std::int64_t run(std::int64_t most) override;
  std::int64_t steps_that_share_work() const override { return plans_->steps_that_share_work(); }
  UpcomingStep upcoming() override;
  bool refresh() override;
  /// Batches still come by way of the first device, so that the source need not start again.
  bool can_leave_gpu() const override;
  void move_to_cpu() override;
  Logs read() override;
  void abandon() noexcept override;
  double seconds_starved() const override { return prefetcher_.seconds_starved(); }

 private:
  /// Null if the step function is eager.
  std::shared_ptr<Plan> plan_for(const BatchType& type);
  Tier tier_for(const BatchType& type);
  void set_cursor(std::int64_t position) const;
  Tensors copy_of_next_batch() const;

  StepFunction step_function_;
  VersionWatch version_watch_;
  CompileOptions options_;
  Device device_;
  bool has_left_gpu_ = false;  ///< The prefetcher's buffers are then still the GPU's.
  /// Its cursor is the next batch in the staging buffer. The buffer's last step resets it to 0.
  std::shared_ptr<StepPlans> plans_;
  std::optional<Variables> changed_;  ///< Empty until there is a plan.
  bool needs_reset_ = false;

  std::shared_ptr<BatchSource> source_;
  VersionWatch rows_watch_;
  DevicePrefetcher prefetcher_;
  std::int64_t epoch_ = 0;
  std::int64_t done_ = 0;                  ///< The steps of that epoch.
  const StagingBuffer* buffer_ = nullptr;  ///< Null unless it has batches left.
  Tensors contents_;
  std::int64_t used_ = 0;
};

}  // namespace surefit
