#pragma once

// The default model for tables, texts and arrays, in stock Keras layers. It takes a sample as the
// Encoding makes it, and gives probabilities, or amounts in the labels' units.
//
//     numbers -> robust scale, soft clip --+
//             -> quantile bins, embedding -+-> learned scales -> networks, side by side -+
//     categories -> one-hot or Embedding --+-> linear path, or ridge regression ---------+-> mean
//     words -> TF-IDF -> Dense ----------------------------------------------------------+
//
// The robust scale, the soft clip and the learned scales are RealMLP's (Holzmüller et al., 2024).
// The ensemble in one model and the piecewise linear embeddings are TabM's (Gorishniy et al.,
// 2025).

#include "models/default/recipe.h"
#include "models/default/survey.h"
#include "surefit/model.h"

namespace surefit::default_model {

/// It is not compiled. It starts out as a ridge regression, or answering with the labels' mean or
/// the share of each class. Two classes get two outputs, or with `one_output` a sigmoid.
Model make_network(const Recipe& recipe, const InputSurvey& inputs, const LabelSurvey& labels,
                   const Dataset& training, bool one_output);

/// The loss that suits that model.
Loss loss_for(const LabelSurvey& labels, bool one_output);

}  // namespace surefit::default_model
