#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "diagnostics/guards/finding_log.h"
#include "diagnostics/guards/memory.h"
#include "diagnostics/guards/moving_statistics.h"
#include "diagnostics/guards/weights.h"

namespace surefit::guards {

/// Validation data as the guards get to see it.
struct SeenData {
  Rows rows;  ///< All of them, or the first of a stream.
  /// For a stream, all rows of its small arrays, such as the labels. The other arrays are
  /// undefined.
  Rows labels;
  std::int64_t total = 0;
};

/// The guards that only warn. It applies each rule when its evidence is in, causes before symptoms.
class Review {
 public:
  /// `log` must outlive this. `encoding` may be null.
  Review(FindingLog& log, SharedEncoding encoding) : log_(log), encoding_(std::move(encoding)) {}

  /// Switches to a newly traced step, after `steps` steps. Both pointers are null if the step is
  /// eager, and must otherwise stay valid until the next call.
  void follow(const GraphAnalysis* step, const Weights* weights, std::int64_t steps);

  /// Comes once, before the calls below.
  void see_training(const Rows& rows, bool streamed);
  /// Null until the training rows are seen.
  const std::shared_ptr<TrainingMemory>& memory() const { return memory_; }

  /// Comes once for a stream, when its first epoch is over: see SeenData.
  void see_whole_epoch(const Rows& labels, std::int64_t total);
  /// Comes once, after the first validation.
  void see_validation(const SeenData& validation);
  /// `steps` are those of the whole run so far.
  void after_epoch(const std::optional<Epoch>& epoch, std::int64_t steps);
  void after_run(std::int64_t steps);

 private:
  void judge_movement(std::int64_t steps, bool is_over);
  void judge_progress(std::int64_t steps);
  Course course_of(std::int64_t steps) const;

  FindingLog& log_;
  SharedEncoding encoding_;
  const GraphAnalysis* step_ = nullptr;
  const Weights* weights_ = nullptr;
  std::int64_t steps_before_ = 0;  ///< The steps that the run took before the last `follow`.
  std::optional<MovingStatistics> statistics_;
  std::optional<double> first_rate_;

  Rows training_;
  Rows training_labels_;
  Rows validation_;
  Roles roles_;
  Findings imbalance_;  ///< Held back until the first validation, since a bad split may explain it.
  std::shared_ptr<TrainingMemory> memory_;
  Baseline baseline_;
  Baseline validation_baseline_;
  std::vector<Epoch> epochs_;
  bool movement_judged_ = false;
};

}  // namespace surefit::guards
