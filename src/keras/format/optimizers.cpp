// Optimizers and their schedules.

#include <array>
#include <charconv>
#include <cmath>

#include "keras/format/object.h"
#include "keras/format/read.h"
#include "nn/schedule.h"

namespace surefit::keras {
namespace {

std::int64_t read_warmup_steps(const Json& config) {
  std::string name;
  config.read("name", name);
  const std::size_t mark = name.rfind(kWarmUpMark);
  if (mark == std::string::npos) return 0;
  std::int64_t steps = 0;
  const char* end = name.data() + name.size();
  const auto parsed = std::from_chars(name.data() + mark + kWarmUpMark.size(), end, steps);
  if (parsed.ec != std::errc() || parsed.ptr != end) {
    config["name"].refuse("expected a number of steps after \"{}\"", kWarmUpMark);
  }
  return steps;
}

/// Python code often gives a count of steps as a quotient, such as 500.0.
std::int64_t read_steps(const Json& value) {
  const auto steps = value.as<double>();
  if (!(steps >= 0 && steps < 1e15) || steps != std::trunc(steps)) {
    value.refuse("expected a whole number of steps, got {}", value.describe());
  }
  return static_cast<std::int64_t>(steps);
}

template <class Options>
Options read_decay(const Json& config) {
  Options options{};
  options.initial_learning_rate = config["initial_learning_rate"].as<double>();
  options.decay_steps = read_steps(config["decay_steps"]);
  options.warmup_steps = read_warmup_steps(config);
  return options;
}

LearningRate exponential(const Json& config) {
  auto options = read_decay<schedules::ExponentialDecayOptions>(config);
  options.decay_rate = config["decay_rate"].as<double>();
  config.read("staircase", options.staircase);
  return schedules::ExponentialDecay(options);
}

LearningRate cosine(const Json& config) {
  auto options = read_decay<schedules::CosineDecayOptions>(config);
  config.read("alpha", options.alpha);
  config.read("warmup_target", options.warmup_target);
  // Without a target, Keras does not warm up.
  const auto steps = config.find("warmup_steps");
  options.warmup_steps = steps && options.warmup_target ? read_steps(*steps) : 0;
  return schedules::CosineDecay(options);
}

LearningRate piecewise(const Json& config) {
  schedules::PiecewiseConstantDecayOptions options{.warmup_steps = read_warmup_steps(config)};
  for (const Json& item : untupled(config["boundaries"]).items()) {
    options.boundaries.push_back(read_steps(item));
  }
  options.values = read_numbers(untupled(config["values"]));
  return schedules::PiecewiseConstantDecay(options);
}

LearningRate polynomial(const Json& config) {
  auto options = read_decay<schedules::PolynomialDecayOptions>(config);
  config.read("end_learning_rate", options.end_learning_rate);
  config.read("power", options.power);
  config.read("cycle", options.cycle);
  return schedules::PolynomialDecay(options);
}

constexpr auto kSchedules = std::to_array<Class<LearningRate>>({
    {"CosineDecay", cosine},
    {"ExponentialDecay", exponential},
    {"PiecewiseConstantDecay", piecewise},
    {"PolynomialDecay", polynomial},
});

template <class Options>
Options read_basics(const Json& config) {
  Options options;
  if (const auto rate = config.find("learning_rate")) {
    options.learning_rate = rate->is_object() ? read_object(*rate, "schedule", kSchedules)
                                              : LearningRate(rate->as<double>());
  }
  config.read("weight_decay", options.weight_decay);
  config.read("clipnorm", options.clipnorm);
  config.read("clipvalue", options.clipvalue);
  config.read("global_clipnorm", options.global_clipnorm);
  config.allow_only("loss_scale_factor");
  config.read("gradient_accumulation_steps", options.gradient_accumulation_steps);
  config.allow_only("use_ema", "false");
  config.ignore({"name", "ema_momentum", "ema_overwrite_frequency"});
  return options;
}

template <class Made, class Options>
Optimizer adam(const Json& config) {
  auto options = read_basics<Options>(config);
  config.read("beta_1", options.beta_1);
  config.read("beta_2", options.beta_2);
  config.read("epsilon", options.epsilon);
  config.read("amsgrad", options.amsgrad);
  return Made(options);
}

Optimizer rmsprop(const Json& config) {
  auto options = read_basics<RMSpropOptions>(config);
  config.read("rho", options.rho);
  config.read("momentum", options.momentum);
  config.read("epsilon", options.epsilon);
  config.read("centered", options.centered);
  return RMSprop(options);
}

Optimizer sgd(const Json& config) {
  auto options = read_basics<SGDOptions>(config);
  config.read("momentum", options.momentum);
  config.read("nesterov", options.nesterov);
  return SGD(options);
}

constexpr auto kOptimizers = std::to_array<Class<Optimizer>>({
    {"Adam", adam<Adam, AdamOptions>},
    {"AdamW", adam<AdamW, AdamWOptions>},
    {"RMSprop", rmsprop},
    {"SGD", sgd},
});

}  // namespace

Optimizer read_optimizer(const Json& value) {
  return read_named<Optimizer>(value, "optimizer", kOptimizers);
}

}  // namespace surefit::keras
