#pragma once

// The sizes and rates of a default model. They follow from the size of the data alone, and never
// from the clock, so that a seed repeats a run.

#include <cstdint>
#include <string>
#include <vector>

#include "models/default/survey.h"
#include "surefit/optimizers.h"

namespace surefit::default_model {

/// Adam moves all weights equally fast, so a factor that follows a layer sets how fast that learns.
/// Such a factor is called its pace.
struct Recipe {
  std::string name;
  std::int64_t members = 0;  ///< Of the ensemble. With none, the model is only its linear path.
  std::int64_t depth = 0;    ///< Each member's hidden layers.
  std::int64_t width = 0;
  double dropout = 0;
  double hidden_features = 0;  ///< The share of the members that never see a given feature.
  std::int64_t bins = 0;       ///< Of each number's piecewise linear embedding. With 0 it has none.
  std::int64_t number_embedding = 0;
  bool has_ridge = false;  ///< Whether the model starts out as a ridge regression.
  double bin_pace = 0;
  double scale_pace = 0;
  double linear_pace = 0;
  double word_pace = 0;

  std::int64_t epochs = 0;
  std::int64_t batch_size = 0;
  double learning_rate = 0;  ///< At the peak of the schedule.
  double weight_decay = 0;

  /// The epochs without improvement that end the run.
  std::int64_t patience() const;
  /// The epochs of a whole schedule that learns about as much as this one does up to `epoch`, which
  /// counts from 1.
  std::int64_t epochs_to_match(std::int64_t epoch) const;
  /// AdamW, whose rate rises and then falls along a cosine, for this many training samples.
  Optimizer optimizer(std::int64_t samples, std::int64_t accumulation_steps) const;
  /// The one that the trained model is saved with, for training on.
  Optimizer later_optimizer() const;
};

/// Those to try, with the more cautious one first. A large data set gets only one.
std::vector<Recipe> choose_recipes(std::int64_t samples, const InputSurvey& inputs,
                                   const LabelSurvey& labels);

/// The mean of a validation curve around the best epoch, which counts from 1. The best value alone
/// would favour the recipe with the noisier curve.
double settled_value(const std::vector<double>& series, std::int64_t best_epoch);

/// Whether a later recipe's validation loss beats that of an earlier one by more than chance would.
bool is_clearly_better(double loss, double earlier, std::int64_t validation_samples);

/// In words, such as "an ensemble of 8 networks ...".
std::string describe(const Recipe& recipe, const InputSurvey& inputs);

}  // namespace surefit::default_model
