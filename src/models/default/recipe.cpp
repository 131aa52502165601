#include "models/default/recipe.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/shape.h"

namespace surefit::default_model {
namespace {

/// Below this many training samples a model overfits easily, and a fit is quick.
constexpr std::int64_t kFewSamples = 3000;
/// From this many on it hardly overfits, so that width gains more than members or dropout do.
constexpr std::int64_t kManySamples = 100'000;
/// The most numbers that are embedded, and the most inputs of the ridge regression.
constexpr std::int64_t kMostInputs = 512;

/// More samples need fewer passes. A thousand get `usual`.
std::int64_t epochs_for(std::int64_t samples, double usual) {
  const double epochs = usual * std::pow(static_cast<double>(samples) / 1000, -0.35);
  return std::clamp<std::int64_t>(std::llround(epochs), 3, 60);
}

Recipe schedule_for(const char* name, std::int64_t samples, double usual_epochs) {
  const auto root = static_cast<std::uint64_t>(std::sqrt(samples));
  return {.name = name,
          .epochs = epochs_for(samples, usual_epochs),
          .batch_size = std::clamp<std::int64_t>(
              static_cast<std::int64_t>(std::bit_floor(2 * root)), 16, 1024),
          .learning_rate = 0.005,
          .weight_decay = 0.1};
}

Recipe flexible(std::int64_t samples, const InputSurvey& inputs, const LabelSurvey& labels) {
  const bool few = samples < kFewSamples;
  const bool many = samples >= kManySamples;
  const std::int64_t numbers = std::ssize(inputs.numbers);
  std::int64_t dense = numbers;
  for (const Run& run : inputs.one_hot_runs) dense += run.width;

  Recipe recipe = schedule_for("flexible", samples, 60);
  recipe.members = few ? 6 : many ? 2 : 4;
  recipe.depth = few ? 2 : 3;
  recipe.width = many ? 128 : 64;
  recipe.dropout = many ? 0 : 0.1;
  if (numbers <= kMostInputs)
    recipe.bins =
        std::clamp<std::int64_t>(static_cast<std::int64_t>(0.4 * std::sqrt(samples)), 2, 48);
  recipe.number_embedding = std::clamp<std::int64_t>(128 / (numbers + 1), 1, 4);
  recipe.has_ridge = labels.kind == LabelSurvey::Kind::Amounts && dense > 0 && dense <= kMostInputs;
  recipe.bin_pace = 4;
  recipe.scale_pace = 4;
  recipe.linear_pace = 1;
  recipe.word_pace = 1;
  return recipe;
}

/// It stays near the linear model unless the data keeps pulling it away.
Recipe cautious(Recipe recipe) {
  recipe.name = "cautious";
  recipe.dropout = 0.25;
  recipe.hidden_features = 1.0 / 3;
  recipe.bin_pace = 0.8;
  recipe.scale_pace = 1;
  recipe.linear_pace = 3;
  recipe.word_pace = 2;
  recipe.learning_rate = 0.002;
  recipe.weight_decay = 2.5;
  return recipe;
}

}  // namespace

std::int64_t Recipe::patience() const { return std::max<std::int64_t>(epochs * 2 / 5, 3); }

std::int64_t Recipe::epochs_to_match(std::int64_t epoch) const {
  return std::min(epochs, epoch + ceil_div(epoch, 3));
}

Optimizer Recipe::optimizer(std::int64_t samples, std::int64_t accumulation_steps) const {
  const std::int64_t steps = epochs * ceil_div(samples, batch_size);
  const std::int64_t rising = steps / 20;
  AdamW made({.learning_rate = schedules::CosineDecay({.initial_learning_rate = learning_rate / 10,
                                                       .decay_steps = steps - rising,
                                                       .alpha = 0.01,
                                                       .warmup_target = learning_rate,
                                                       .warmup_steps = rising}),
              .weight_decay = weight_decay,
              .beta_2 = 0.99,
              .gradient_accumulation_steps = accumulation_steps});
  made.exclude_from_weight_decay({}, {"bias"});
  return made;
}

Optimizer Recipe::later_optimizer() const { return Adam({.learning_rate = learning_rate / 10}); }

std::vector<Recipe> choose_recipes(std::int64_t samples, const InputSurvey& inputs,
                                   const LabelSurvey& labels) {
  if (inputs.is_only_text()) {
    Recipe linear = schedule_for("linear", samples, 20);
    linear.word_pace = 4;
    return {linear};
  }
  const Recipe first = flexible(samples, inputs, labels);
  if (samples < kFewSamples) return {cautious(first), first};
  return {first};
}

double settled_value(const std::vector<double>& series, std::int64_t best_epoch) {
  constexpr std::int64_t kReach = 2;
  const auto first = series.begin() + std::max<std::int64_t>(best_epoch - 1 - kReach, 0);
  const auto last = series.begin() + std::min(best_epoch + kReach, std::ssize(series));
  return std::reduce(first, last) / static_cast<double>(last - first);
}

bool is_clearly_better(double loss, double earlier, std::int64_t validation_samples) {
  return loss < earlier / (1 + 1.3 / std::sqrt(static_cast<double>(validation_samples)));
}

std::string describe(const Recipe& recipe, const InputSurvey& inputs) {
  if (recipe.members == 0) return "a linear model of the words, weighted by TF-IDF";
  std::string text = fmt::format(
      "an ensemble of {} networks, each of {} layers of {} units, beside a {}", recipe.members,
      recipe.depth, recipe.width, recipe.has_ridge ? "ridge regression" : "linear model");
  if (!inputs.numbers.empty()) {
    text += "; numbers are scaled and clipped";
    if (recipe.bins > 0) text += fmt::format(", and embedded in up to {} bins", recipe.bins);
  }
  if (const std::size_t count = inputs.indices.size(); count > 0)
    text += fmt::format("; {} of many categories embedded",
                        count == 1 ? "1 column" : fmt::format("{} columns", count));
  if (!inputs.texts.empty()) text += "; words are weighted by TF-IDF";
  return text;
}

}  // namespace surefit::default_model
