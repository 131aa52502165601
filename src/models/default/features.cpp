#include "models/default/features.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "nn/layers/operation.h"
#include "surefit/functional.h"
#include "surefit/reshaping_layers.h"
#include "surefit/sequence_layers.h"
#include "surefit/transformer_layers.h"

namespace surefit::default_model {
namespace {

/// A constant has no size, and is to count for nothing.
double inverse(double size) { return size > 0 ? std::min(1 / size, 1e30) : 0; }

/// A constant with a value for each number.
template <class Value>
Tensor for_each_number(const InputSurvey& inputs, const Value& value) {
  constexpr double kLargest = 1e38;
  std::vector<float> values;
  values.reserve(inputs.numbers.size());
  for (const NumberSurvey& number : inputs.numbers)
    values.push_back(static_cast<float>(std::clamp<double>(value(number), -kLargest, kLargest)));
  return Tensor::from(values);
}

/// `limit` takes a number and the side, -1 or 1, and gives the limit there.
template <class Limit>
Symbol clipped(const Symbol& offsets, const InputSurvey& inputs, const Limit& limit) {
  const auto limits = [&](double side) {
    return for_each_number(inputs,
                           [&](const NumberSurvey& n) { return limit(n, side) - n.quantile(0.5); });
  };
  return apply_operation("Minimum", {apply_operation("Maximum", {offsets, limits(-1)}), limits(1)});
}

}  // namespace

Symbol joined(const Symbols& parts) { return parts.size() == 1 ? parts[0] : Concatenate()(parts); }

Symbol places(const Symbol& sample, const std::vector<Run>& runs) {
  Symbols parts;
  for (const auto& [start, width] : runs)
    parts.push_back(width == sample.shape()[1] ? sample
                                               : slice(sample, {{}, {start, start + width}}));
  return joined(parts);
}

ScaledNumbers scaled_numbers(const Symbol& numbers, const InputSurvey& inputs) {
  const Symbol offsets =
      numbers - for_each_number(inputs, [](const auto& n) { return n.quantile(0.5); });
  const Symbol wide = clipped(offsets, inputs, [](const NumberSurvey& n, double side) {
    return n.quantile(0.5 + side / 2) + side * (n.quantile(1) - n.quantile(0));
  });
  const Symbol fenced = clipped(offsets, inputs, [](const NumberSurvey& n, double side) {
    return n.quantile(0.5 + side / 4) + side * 1.5 * n.spread();
  });
  const Symbol z =
      fenced * for_each_number(inputs, [](const auto& n) { return inverse(n.spread()); });
  return {wide * for_each_number(inputs, [](const auto& n) { return inverse(n.deviation()); }),
          fenced * for_each_number(
                       inputs,
                       [](const auto& n) { return inverse(std::min(n.deviation(), n.spread())); }),
          z / apply_operation("Sqrt", {apply_operation("Square", {z / 3}) + 1})};
}

Symbol embedded_numbers(const Symbol& numbers, const InputSurvey& inputs, const Recipe& recipe) {
  const std::int64_t count = std::ssize(inputs.numbers);
  std::vector<float> middles(count * recipe.bins);
  std::vector<float> slopes(count * recipe.bins);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::vector<double> edges = inputs.numbers[i].bin_edges(recipe.bins);
    for (std::size_t bin = 0; bin + 1 < edges.size(); ++bin) {
      middles[i * recipe.bins + bin] = static_cast<float>((edges[bin] + edges[bin + 1]) / 2);
      slopes[i * recipe.bins + bin] =
          static_cast<float>(inverse((edges[bin + 1] - edges[bin]) / 2));
    }
  }
  const Shape shape{count, recipe.bins};
  // Each goes from -1 to 1 across its bin.
  const Symbol ramps = Activation("hard_tanh", {.name = "bins"})(
      (Reshape({count, 1})(numbers) - Tensor::from(middles, shape)) * Tensor::from(slopes, shape));
  const EinsumDense embedding("bnt,ntd->bnd", {count, recipe.number_embedding}, "linear",
                              {.kernel_initializer = "zeros", .name = "number_embedding"});
  return Flatten()(embedding(ramps)) *
         (recipe.bin_pace / std::sqrt(static_cast<double>(recipe.bins)));
}

Symbol embedded_category(const Symbol& sample, const InputPart& index) {
  constexpr std::int64_t kWidth = 8;
  const Embedding embedding(index.size, kWidth,
                            {.name = fmt::format("category_embedding_{}", index.column)});
  return embedding(get_item(sample, {Slice{}, index.start}));
}

Symbol word_scores(const Symbol& sample, const TextSurvey& text, std::int64_t outputs,
                   const Recipe& recipe) {
  const Symbol weights = places(sample, {text.words}) * Tensor::from(text.idf);
  const Symbol squares = apply_operation("Sum", {apply_operation("Square", {weights})},
                                         {.axes = std::vector{1}, .keep_dims = true});
  const Dense linear(outputs, "linear",
                     {.use_bias = false,
                      .kernel_initializer = "zeros",
                      .name = fmt::format("words_{}", text.words.start)});
  return linear(weights) * recipe.word_pace / apply_operation("Sqrt", {squares + 1});
}

}  // namespace surefit::default_model
