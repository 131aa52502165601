#pragma once

// What the default model makes of a sample's numbers, categories and words, in stock Keras layers.

#include "models/default/recipe.h"
#include "models/default/survey.h"
#include "surefit/symbol.h"

namespace surefit::default_model {

/// Side by side.
Symbol joined(const Symbols& parts);
/// These places of [batch, places].
Symbol places(const Symbol& sample, const std::vector<Run>& runs);

/// Three views of the numbers, each [batch, numbers] and centred on the medians.
struct ScaledNumbers {
  /// Standardized. They may go past their range in training, as a trend does, but only so far.
  Symbol wide;
  /// The same with outliers drawn in, to 1.5 interquartile ranges past the quartiles.
  Symbol fenced;
  /// The fenced ones in units of that range, and bent so that they stay below 3.
  Symbol soft;
};
ScaledNumbers scaled_numbers(const Symbol& numbers, const InputSurvey& inputs);

/// For each number, learned functions that are straight between its quantiles, and start out as 0.
Symbol embedded_numbers(const Symbol& numbers, const InputSurvey& inputs, const Recipe& recipe);

Symbol embedded_category(const Symbol& sample, const InputPart& index);

/// [batch, outputs]: a linear model of the words' TF-IDF weights, scaled to the length 1.
Symbol word_scores(const Symbol& sample, const TextSurvey& text, std::int64_t outputs,
                   const Recipe& recipe);

}  // namespace surefit::default_model
