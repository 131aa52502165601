#include "diagnostics/guards/review.h"

#include <cmath>
#include <utility>

#include "diagnostics/guards/rescoring.h"

namespace surefit::guards {
namespace {

/// Before this many steps, a warm-up or accumulated gradients may leave the weights as they were.
constexpr std::int64_t kStepsToMove = 32;
/// A run may leave a plateau. So it is judged at its end, or while it runs after many more steps.
constexpr std::int64_t kStepsToLearn = 50;
constexpr std::int64_t kStepsOfPatience = 3000;

}  // namespace

void Review::follow(const GraphAnalysis* step, const Weights* weights, std::int64_t steps) {
  step_ = step;
  weights_ = weights;
  steps_before_ = steps;
  statistics_.reset();
  if (step == nullptr) return;
  if (log_.wants({"batch-norm-lag"})) statistics_.emplace(*step);
  if (!first_rate_) first_rate_ = step->learning_rate();
  if (memory_ == nullptr) return;
  // Another loss has another level, against which the epochs so far cannot be held.
  const Baseline fresh = baseline_of(*step, roles_, training_labels_);
  if (fresh.loss == baseline_.loss && fresh.exact == baseline_.exact) return;
  baseline_ = fresh;
  validation_baseline_ = {};
  epochs_.clear();
}

void Review::see_training(const Rows& rows, bool streamed) {
  training_ = rows;
  if (step_ != nullptr && rows.arrays.size() != step_->graph().arguments.size()) training_ = {};
  if (!streamed) training_labels_ = training_;
  roles_ = roles_of(step_, training_);
  roles_.encoding = encoding_;
  memory_ = std::make_shared<TrainingMemory>(roles_, training_, log_.checks());
  if (log_.wants({"label-leak"})) log_.report(judge_label_copies(roles_, training_));
  if (log_.wants({"id-column"})) log_.report(judge_id_columns(roles_, training_));
  if (step_ == nullptr || training_.arrays.empty()) return;
  DataSample sample = sample_of(training_);
  sample.streamed = streamed;
  log_.report(judge_data(*step_, sample));
  if (log_.wants({"metric-mismatch"})) log_.report(judge_metrics(*step_, sample));
  imbalance_ = judge_balance(*step_, roles_, sample);
  baseline_ = baseline_of(*step_, roles_, training_);
  baseline_.exact = baseline_.exact && !streamed;
}

void Review::see_whole_epoch(const Rows& labels, std::int64_t total) {
  training_labels_ = labels;
  memory_->set_population(total);
  if (step_ == nullptr) return;
  if (const Baseline whole = baseline_of(*step_, roles_, labels); whole.rows > 0) baseline_ = whole;
}

void Review::see_validation(const SeenData& validation) {
  validation_ = validation.rows;
  // Sorted rows also move the inputs, while targets on another scale also lie apart. So the
  // certain signs of a bad split come before the scales, and the weaker one after them.
  const auto judge = [&](bool only_sorted) {
    if (log_.wants({"skewed-validation-split"}))
      log_.report(judge_split(roles_, training_labels_, validation.labels, only_sorted));
  };
  judge(true);
  log_.report(memory_->judge(TrainingMemory::Purpose::Validation, validation.rows, validation.total,
                             log_.checks()));
  if (!log_.has("scale-mismatch")) judge(false);
  if (step_ != nullptr) validation_baseline_ = baseline_of(*step_, roles_, validation.labels);
}

void Review::after_epoch(const std::optional<Epoch>& epoch, std::int64_t steps) {
  log_.report(std::exchange(imbalance_, {}));
  if (!epoch) return;
  epochs_.push_back(*epoch);
  if (log_.has("metric-mismatch")) epochs_.back().accuracy = std::nullopt;
  judge_movement(steps, false);
  if (steps >= kStepsOfPatience && epochs_.size() >= 10) judge_progress(steps);
}

void Review::after_run(std::int64_t steps) {
  if (epochs_.empty()) return;
  judge_movement(steps, true);
  if (steps >= kStepsToLearn) judge_progress(steps);
  const bool validates_otherwise =
      log_.has("skewed-validation-split") || log_.has("scale-mismatch");
  if (statistics_ && !log_.has("learning-rate-too-high")) {
    Epoch last = epochs_.back();
    if (validates_otherwise) last.validation_loss = std::nullopt;
    log_.report(statistics_->judge(steps - steps_before_, roles_, training_, last,
                                   baseline_.loss.value_or(epochs_[0].loss)));
  }
  if (step_ != nullptr && !validates_otherwise && !log_.has("batch-norm-lag") &&
      !roles_.has_series() && log_.wants({"worse-than-guessing"})) {
    log_.report(judge_transfer(course_of(steps), validation_baseline_, [&] {
      return rescore(*step_, roles_, validation_).value_or(Score()).accuracy;
    }));
  }
  log_.report(judge_fit(epochs_));
}

void Review::judge_movement(std::int64_t steps, bool is_over) {
  steps -= steps_before_;
  if (weights_ == nullptr || steps < kStepsToMove || movement_judged_) return;
  // Weights that have converged may rightly stand still.
  constexpr double kSolved = 1e-3;
  const double loss = epochs_.back().loss;
  const bool solved = std::abs(loss) < kSolved || loss < baseline_.loss.value_or(0) / 2;
  std::optional<Findings> found = Findings();
  if (!solved && log_.wants({"no-gradient", "not-learning"}))
    found = weights_->judge_movement(*step_, steps, is_over || epochs_.size() >= 10);
  if (!found) return;
  movement_judged_ = true;
  // Inputs that are far too large saturate the activations behind them.
  if (!log_.has("unscaled-input")) log_.report(*found);
}

void Review::judge_progress(std::int64_t steps) {
  if (weights_ == nullptr ||
      !log_.wants({"not-learning", "worse-than-guessing", "learning-rate-too-high"})) {
    return;
  }
  log_.report(judge_learning(course_of(steps)));
}

Course Review::course_of(std::int64_t steps) const {
  return {.epochs = epochs_,
          .steps = steps,
          .baseline = baseline_,
          .first_rate = first_rate_,
          .rate = [this] { return step_->learning_rate(); },
          .inflation = [this] { return weights_->inflation(); },
          .predicts_one_thing = [this] { return predicts_one_thing(*step_, roles_, training_); }};
}

}  // namespace surefit::guards
