#include "models/predictor/outputs.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "io/encoding.h"
#include "nn/inspect.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

/// [samples, classes], unless the rows are not scores of that many classes.
std::optional<Tensor> class_probabilities(const Tensor& rows, const std::string& activation,
                                          std::int64_t classes) {
  const bool logits = activation == "linear" || activation == "log_softmax";
  if (!logits && activation != "softmax" && activation != "sigmoid") return std::nullopt;
  if (rows.dim(1) == classes) return logits ? softmax(rows) : rows;
  if (rows.dim(1) != 1 || classes != 2) return std::nullopt;
  const Tensor second = logits ? sigmoid(rows) : rows;
  return concatenate({1 - second, second}, 1);
}

std::vector<std::string> likeliest_classes(const Tensor& probabilities,
                                           const std::vector<std::string>& classes) {
  const std::vector<float> values = probabilities.to_vector<float>();
  std::vector<std::string> names;
  for (auto row = values.begin(); row != values.end(); row += std::ssize(classes)) {
    const auto end = row + std::ssize(classes);
    const bool is_known = std::none_of(row, end, [](float p) { return std::isnan(p); });
    names.push_back(is_known ? classes[std::max_element(row, end) - row] : "");
  }
  return names;
}

}  // namespace

Predictions interpret_outputs(const Model& model, const Tensor& outputs) {
  const std::shared_ptr<const Encoding> encoding = model.encoding();
  if (!encoding) return {outputs};
  const Tensor rows = reshape(cast(outputs, DType::Float32), {outputs.dim(0), -1});
  const std::string activation = output_activation(model);
  if (const std::vector<std::string>& classes = encoding->classes; !classes.empty()) {
    const std::optional<Tensor> scores = class_probabilities(rows, activation, std::ssize(classes));
    if (!scores) return {outputs};
    return {*scores, classes, likeliest_classes(*scores, classes)};
  }
  std::vector<std::string> labels = encoding->more_labels;
  labels.insert(labels.begin(), encoding->label);
  if (encoding->label.empty() || rows.dim(1) != std::ssize(labels)) return {outputs};
  return {encoding->labels_are_flags && activation == "linear" ? sigmoid(rows) : rows, labels};
}

}  // namespace surefit
