#pragma once

// Learning rates that follow the step count, with Keras's names, defaults and numerics. They are
// computed inside the compiled step.

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "surefit/tensor.h"

namespace surefit {

class ScheduleImpl;

/// A number, or one of `schedules`.
class LearningRate {
 public:
  LearningRate(double rate) : rate_(rate) {}  // NOLINT(*-explicit-*)

  bool is_schedule() const { return schedule_ != nullptr; }
  /// The float32 rate for each element of `step`, which counts from 0.
  Tensor operator()(const Tensor& step) const;

 protected:
  explicit LearningRate(std::shared_ptr<const ScheduleImpl> schedule);

 private:
  friend class ScheduleImpl;
  double rate_ = 0;
  std::shared_ptr<const ScheduleImpl> schedule_;
};

/// Outside CosineDecay, `warmup_steps` replaces that many first steps with a straight line from 0
/// up to the schedule, and changes no later step.
namespace schedules {

struct ExponentialDecayOptions {
  double initial_learning_rate;
  std::int64_t decay_steps;
  double decay_rate;
  bool staircase = false;  ///< Rounds the exponent down.
  std::int64_t warmup_steps = 0;
};
/// initial_learning_rate * decay_rate ^ (step / decay_steps).
struct ExponentialDecay : LearningRate {
  explicit ExponentialDecay(const ExponentialDecayOptions& options);
};

struct CosineDecayOptions {
  double initial_learning_rate;
  std::int64_t decay_steps;
  double alpha = 0;  ///< The last rate, as a share of the one that the decay starts from.
  /// If given, the rate first goes here in `warmup_steps`, and the decay starts after them.
  std::optional<double> warmup_target{};
  std::int64_t warmup_steps = 0;
};
/// Half a cosine wave down, and then level.
struct CosineDecay : LearningRate {
  explicit CosineDecay(const CosineDecayOptions& options);
};

struct PiecewiseConstantDecayOptions {
  std::vector<std::int64_t> boundaries;  ///< Rising. Each is the last step of its value.
  std::vector<double> values;            ///< One more than there are boundaries.
  std::int64_t warmup_steps = 0;
};
struct PiecewiseConstantDecay : LearningRate {
  explicit PiecewiseConstantDecay(const PiecewiseConstantDecayOptions& options);
};

struct PolynomialDecayOptions {
  double initial_learning_rate;
  std::int64_t decay_steps;
  double end_learning_rate = 1e-4;
  double power = 1;
  bool cycle = false;  ///< Goes on to the next multiple of `decay_steps`, instead of staying level.
  std::int64_t warmup_steps = 0;
};
/// By default a straight line from the initial rate to the end rate.
struct PolynomialDecay : LearningRate {
  explicit PolynomialDecay(const PolynomialDecayOptions& options);
};

}  // namespace schedules
}  // namespace surefit
