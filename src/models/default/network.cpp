#include "models/default/network.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/shape.h"
#include "data/holdout.h"
#include "keras/model_ensemble.h"
#include "keras/model_samples.h"
#include "models/default/features.h"
#include "models/default/ridge.h"
#include "surefit/functional.h"
#include "surefit/reshaping_layers.h"
#include "surefit/transformer_layers.h"

namespace surefit::default_model {
namespace {

using Labels = LabelSurvey::Kind;

/// Keeps a layer of many inputs from changing faster than one of `usual` inputs.
double pace_for(const Symbol& inputs, double usual) {
  return std::min(1.0, std::sqrt(usual / static_cast<double>(inputs.shape().back())));
}

/// [members, features]: 1 for the features that a member sees. They are the same in every run.
Tensor feature_subsets(const Recipe& recipe, std::int64_t features) {
  std::vector<float> seen(recipe.members * features);
  const std::int64_t blind =
      std::llround(static_cast<double>(recipe.members) * recipe.hidden_features);
  for (std::int64_t i = 0; i < features; ++i) {
    std::vector<std::int64_t> members(recipe.members);
    std::iota(members.begin(), members.end(), 0);
    std::ranges::sort(members, {}, [i](std::int64_t member) { return mix_seeds(i, member); });
    for (std::int64_t k = blind; k < recipe.members; ++k) seen[members[k] * features + i] = 1;
  }
  return Tensor::from(seen, {recipe.members, features});
}

/// [batch, members, outputs], which start out as 0.
Symbol networks(const Symbol& features, const Recipe& recipe, std::int64_t outputs) {
  const std::int64_t count = features.shape()[1];
  const double pace = pace_for(features, 64);
  const EinsumDense scales("bi,i->bi", {count}, "linear",
                           {.kernel_initializer = initializers::Constant(1 / recipe.scale_pace),
                            .name = "feature_scales"});
  Symbol x = scales(features) * (recipe.scale_pace * pace);
  if (recipe.hidden_features > 0) x = Reshape({1, count})(x) * feature_subsets(recipe, count);
  for (std::int64_t i = 0; i < recipe.depth; ++i) {
    const initializers::VarianceScaling lecun({.scale = i == 0 ? 1 / (pace * pace) : 1});
    x = EinsumDense(
        x.shape().size() == 2 ? "bi,kio->bko" : "bki,kio->bko", {recipe.members, recipe.width},
        "relu",
        {.bias_axes = "ko", .kernel_initializer = lecun, .name = fmt::format("hidden_{}", i + 1)})(
        x);
    if (recipe.dropout > 0) x = Dropout(recipe.dropout)(x);
  }
  return EinsumDense("bki,kio->bko", {recipe.members, outputs}, "linear",
                     {.bias_axes = "ko", .kernel_initializer = "zeros", .name = "heads"})(x);
}

Tensor floats_of(const std::vector<double>& values) {
  return Tensor::from(std::vector<float>(values.begin(), values.end()));
}

/// A frozen layer that is solved for the scaled labels, on the first of `candidates` unless a later
/// one is clearly better. Gradient descent would come near that fit only long after the networks
/// have begun to overfit.
Symbol ridge_fit(const Input& input, const Symbols& candidates, const LabelSurvey& labels,
                 const Dataset& training) {
  constexpr std::int64_t kMostRows = 4096;
  constexpr double kClearly = 0.9;
  constexpr std::int64_t kValuesInABatch = 1 << 20;
  const Dataset some = sample_of(training, kMostRows)
                           .batch(1 + kValuesInABatch / element_count(training.input_shape()));
  Tensor scaled = (reshape(Tensor::from(labels_of(some)), {-1, labels.outputs}) -
                   floats_of(labels.scaling.mean)) /
                  floats_of(labels.scaling.deviation);
  if (labels.has_outliers) scaled = clip(scaled, -kOutlyingLabel, kOutlyingLabel);
  Symbol chosen;
  LinearFit best;
  for (const Symbol& features : candidates) {
    const Functional features_of(input, features);
    Tensors rows;
    for (const Samples& batch : some.batches())
      rows.push_back(cast(features_of(batch.x), DType::Float32));
    const LinearFit fit = ridge_regression(concatenate(rows), scaled);
    if (chosen.defined() && !(fit.error < kClearly * best.error)) continue;
    chosen = features;
    best = fit;
  }
  const Dense ridge(labels.outputs, "linear", {.kernel_initializer = "zeros", .name = "ridge"});
  Symbol fitted = ridge(chosen);
  ridge.set_weights({best.kernel, best.bias});
  ridge.set_trainable(false);
  return fitted;
}

/// The logits of always answering with the share of each class or flag.
Tensor prior_logits(const LabelSurvey& labels, std::int64_t samples, bool one_output) {
  const std::vector<double>& counts = labels.counts;
  const auto odds = [](double yes, double no) {
    return static_cast<float>(std::log((yes + 0.5) / (no + 0.5)));
  };
  if (one_output) return Tensor::from(std::vector{odds(counts[1], counts[0])});
  const auto all = static_cast<double>(samples);
  std::vector<float> logits;
  for (const double count : counts) {
    logits.push_back(odds(count, labels.kind == Labels::Flags
                                     ? all - count
                                     : all / static_cast<double>(counts.size())));
  }
  return Tensor::from(logits);
}

Layer last_layer(const LabelSurvey& labels, bool one_output) {
  if (labels.kind == Labels::Amounts)
    return label_scaling_layer(labels.scaling, {kAnySize, labels.outputs});
  return Activation(one_output || labels.kind == Labels::Flags ? "sigmoid" : "softmax",
                    {.name = "probabilities"});
}

}  // namespace

Model make_network(const Recipe& recipe, const InputSurvey& inputs, const LabelSurvey& labels,
                   const Dataset& training, bool one_output) {
  const std::int64_t outputs = one_output ? 1 : labels.outputs;
  const Input input(inputs.shape, {.name = "sample"});
  const Symbol sample =
      inputs.shape.size() == 1 ? Symbol(input) : Reshape({element_count(inputs.shape)})(input);

  Symbols features;  // For the networks.
  Symbols plain;     // For the linear path.
  Symbols wide;      // The same with their outliers.
  if (!inputs.numbers.empty()) {
    const Symbol numbers = places(sample, inputs.number_runs);
    const ScaledNumbers scaled = scaled_numbers(numbers, inputs);
    features = {scaled.soft};
    plain = {scaled.fenced};
    wide = {scaled.wide};
    if (recipe.bins > 0) features.push_back(embedded_numbers(numbers, inputs, recipe));
  }
  if (!inputs.one_hot_runs.empty()) {
    const Symbol one_hot = places(sample, inputs.one_hot_runs);
    for (Symbols* list : {&features, &plain, &wide}) list->push_back(one_hot);
  }
  Symbols scores;  // Each is [batch, outputs], and they are summed.
  if (recipe.has_ridge) {
    scores = {ridge_fit(input, {joined(plain), joined(wide)}, labels, training)};
    plain = scores;
    features.push_back(scores[0]);
  }
  for (const InputPart& index : inputs.indices) {
    features.push_back(embedded_category(sample, index));
    plain.push_back(features.back());
  }
  // Words can tell every training row apart, so networks that saw their scores would overfit.
  for (const TextSurvey& text : inputs.texts)
    scores.push_back(word_scores(sample, text, outputs, recipe));
  if (!plain.empty()) {
    const Symbol all = joined(plain);
    const Dense linear(outputs, "linear",
                       {.use_bias = false, .kernel_initializer = "zeros", .name = "linear_path"});
    scores.push_back(linear(all) * (recipe.linear_pace * pace_for(all, 16)));
  }

  Symbol sum = scores.size() == 1 ? scores[0] : Add()(scores);
  if (labels.kind != Labels::Amounts) sum = sum + prior_logits(labels, training.size(), one_output);
  if (recipe.members > 0) {
    sum = ensemble_mean(networks(joined(features), recipe, outputs) + Reshape({1, outputs})(sum));
  } else {
    sum = EinsumDense("bi,i->bi", {outputs}, "linear",
                      {.bias_axes = "i", .kernel_initializer = "ones", .name = "calibration"})(sum);
  }
  return Functional(input, last_layer(labels, one_output)(sum), {.name = "default_model"});
}

Loss loss_for(const LabelSurvey& labels, bool one_output) {
  constexpr double kSquaredUpTo = 4;  // In deviations.
  if (one_output || labels.kind == Labels::Flags) return BinaryCrossentropy();
  if (labels.kind == Labels::Classes) return SparseCategoricalCrossentropy();
  if (labels.kind == Labels::OneHot) return CategoricalCrossentropy();
  // One delta cannot suit labels of several units.
  if (!labels.has_outliers || labels.outputs > 1) return MeanSquaredError();
  return Huber({.delta = kSquaredUpTo * labels.scaling.deviation[0]});
}

}  // namespace surefit::default_model
