#include <limits>
#include <numbers>
#include <utility>

#include "core/errors.h"
#include "nn/schedule.h"
#include "surefit/ops.h"

namespace surefit {
namespace schedules {
namespace {

using Impl = std::shared_ptr<const ScheduleImpl>;

Tensor real(const Tensor& step) { return cast(step, DType::Float32); }

void check_steps(std::string_view user, std::string_view what, std::int64_t steps,
                 std::int64_t least) {
  if (steps < least) fail("{}: {} must be at least {}, got {}", user, what, least, steps);
}

/// Begins the description of a schedule that decays from an initial rate.
template <class Options>
Description decay(const char* class_name, const Options& options) {
  check_rate(class_name, "initial_learning_rate", options.initial_learning_rate);
  check_steps(class_name, "decay_steps", options.decay_steps, 1);
  return {class_name,
          {{"initial_learning_rate", options.initial_learning_rate},
           {"decay_steps", options.decay_steps}}};
}

Impl warmed_up(ScheduleImpl schedule, std::int64_t steps) {
  std::string name = schedule.description.class_name;
  check_steps(name, "warmup_steps", steps, 0);
  if (steps > 0) {
    name += fmt::format("{}{}", kWarmUpMark, steps);
    schedule.rate_at = [steps, later = std::move(schedule.rate_at)](const Tensor& step) {
      return later(maximum(step, steps)) * (real(minimum(step, steps)) / steps);
    };
  }
  schedule.description.config["name"] = name;
  return std::make_shared<ScheduleImpl>(std::move(schedule));
}

Impl exponential(const ExponentialDecayOptions& options) {
  Description description = decay("ExponentialDecay", options);
  check_rate(description.class_name, "decay_rate", options.decay_rate);
  description.config.insert({{"decay_rate", options.decay_rate}, {"staircase", options.staircase}});
  const auto rate_at = [options](const Tensor& step) {
    const Tensor periods = options.staircase ? real(floor_divide(step, options.decay_steps))
                                             : real(step) / options.decay_steps;
    return pow(options.decay_rate, periods) * options.initial_learning_rate;
  };
  return warmed_up({std::move(description), rate_at}, options.warmup_steps);
}

Impl cosine(const CosineDecayOptions& options) {
  Description description = decay("CosineDecay", options);
  const double peak = options.warmup_target.value_or(options.initial_learning_rate);
  check_rate(description.class_name, "alpha", options.alpha);
  check_rate(description.class_name, "warmup_target", peak);
  check_steps(description.class_name, "warmup_steps", options.warmup_steps, 0);
  if (options.warmup_steps > 0 && !options.warmup_target) {
    fail("CosineDecay: warmup_steps needs a warmup_target, the rate at the end of the warm-up");
  }
  description.config.insert({{"alpha", options.alpha},
                             {"warmup_target", or_none<double>(options.warmup_target)},
                             {"warmup_steps", options.warmup_steps}});
  const auto rate_at = [options, peak](const Tensor& step) {
    const Tensor done = real(minimum(step - options.warmup_steps, options.decay_steps));
    const Tensor wave = (1 + cos(done / options.decay_steps * std::numbers::pi)) * 0.5;
    Tensor falling = (wave * (1 - options.alpha) + options.alpha) * peak;
    if (options.warmup_steps == 0) return falling;
    const double start = options.initial_learning_rate;
    const Tensor rising = real(step) / options.warmup_steps * (peak - start) + start;
    return where(step < options.warmup_steps, rising, falling);
  };
  return warmed_up({std::move(description), rate_at}, 0);
}

Impl piecewise(const PiecewiseConstantDecayOptions& options) {
  constexpr const char* kName = "PiecewiseConstantDecay";
  if (options.boundaries.empty() || options.values.size() != options.boundaries.size() + 1) {
    fail("{}: expected some boundaries and one more value, got {} boundaries and {} values", kName,
         options.boundaries.size(), options.values.size());
  }
  for (const double value : options.values) check_rate(kName, "a value", value);
  std::int64_t before = -1;
  for (const std::int64_t boundary : options.boundaries) {
    if (boundary <= std::exchange(before, boundary)) {
      fail("{}: the boundaries must rise from 0 or more, got {}", kName,
           to_string(options.boundaries));
    }
  }
  const auto rate_at = [options](const Tensor& step) {
    Tensor rate = full(step.shape(), options.values[0]);
    for (std::size_t i = 0; i < options.boundaries.size(); ++i) {
      rate = where(step > options.boundaries[i], options.values[i + 1], rate);
    }
    return rate;
  };
  return warmed_up(
      {{kName, {{"boundaries", options.boundaries}, {"values", options.values}}}, rate_at},
      options.warmup_steps);
}

Impl polynomial(const PolynomialDecayOptions& options) {
  Description description = decay("PolynomialDecay", options);
  check_rate(description.class_name, "end_learning_rate", options.end_learning_rate);
  check_rate(description.class_name, "power", options.power);
  description.config.insert({{"end_learning_rate", options.end_learning_rate},
                             {"power", options.power},
                             {"cycle", options.cycle}});
  const auto rate_at = [options](const Tensor& step) {
    Tensor end = options.decay_steps;
    if (options.cycle) end = (floor_divide(maximum(step - 1, 0), end) + 1) * end;
    const Tensor left = real(maximum(end - step, 0)) / real(end);
    return pow(left, options.power) * (options.initial_learning_rate - options.end_learning_rate) +
           options.end_learning_rate;
  };
  return warmed_up({std::move(description), rate_at}, options.warmup_steps);
}

}  // namespace

ExponentialDecay::ExponentialDecay(const ExponentialDecayOptions& options)
    : LearningRate(exponential(options)) {}
CosineDecay::CosineDecay(const CosineDecayOptions& options) : LearningRate(cosine(options)) {}
PiecewiseConstantDecay::PiecewiseConstantDecay(const PiecewiseConstantDecayOptions& options)
    : LearningRate(piecewise(options)) {}
PolynomialDecay::PolynomialDecay(const PolynomialDecayOptions& options)
    : LearningRate(polynomial(options)) {}

}  // namespace schedules

LearningRate::LearningRate(std::shared_ptr<const ScheduleImpl> schedule)
    : schedule_(std::move(schedule)) {}

Tensor LearningRate::operator()(const Tensor& step) const {
  if (!schedule_) return full(step.shape(), rate_, DType::Float32, step.device());
  return schedule_->rate_at(cast(step, DType::Int64));
}

void check_rate(std::string_view user, std::string_view what, double rate) {
  if (!(rate >= 0 && rate <= std::numeric_limits<float>::max())) {
    fail("{}: {} must be finite and not negative, got {}", user, what, rate);
  }
}

}  // namespace surefit
