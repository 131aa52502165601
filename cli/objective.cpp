#include "objective.h"

#include <algorithm>
#include <numeric>

#include "core/errors.h"
#include "core/shape.h"
#include "keras/model_dataset.h"
#include "keras/model_fit.h"
#include "nn/inspect.h"
#include "nn/loss.h"
#include "nn/objectives.h"
#include "report.h"

namespace surefit::cli {
namespace {

// Logarithms of probabilities are logits too.
bool ends_in_logits(const Model& model) {
  const std::string activation = output_activation(model);
  return activation == "linear" || activation == "log_softmax";
}

// For outputs without an activation, whose labels have their shape.
const char* loss_name_from_values(const Tensor& labels, std::int64_t width) {
  const std::vector<float> values = labels.to_vector<float>();
  if (!std::all_of(values.begin(), values.end(), [](float y) { return y == 0 || y == 1; })) {
    return "mean_squared_error";
  }
  bool one_hot = width > 1;
  for (auto row = values.begin(); one_hot && row != values.end(); row += width) {
    one_hot = std::accumulate(row, row + width, 0.0) == 1;
  }
  return one_hot ? "categorical_crossentropy" : "binary_crossentropy";
}

const char* infer_loss_name(const Model& model, const Samples& samples) {
  const Shape outputs = output_shape(model, samples.x.shape());
  const std::int64_t width = outputs.size() > 1 ? outputs.back() : 1;
  const std::string activation = output_activation(model);
  if (activation == "softmax" && width == 1) {
    fail(
        "the model ends in a softmax over one unit, which is always 1; use sigmoid, or a unit "
        "for each class");
  }

  const bool classifies = activation == "softmax" || activation == "log_softmax";
  if (samples.y.size() == element_count(outputs)) {
    if (classifies) return "categorical_crossentropy";
    if (activation == "sigmoid") return "binary_crossentropy";
    return activation == "linear" ? loss_name_from_values(samples.y, width) : "mean_squared_error";
  }
  if (samples.y.size() * width == element_count(outputs) &&
      (classifies || activation == "sigmoid" || activation == "linear")) {
    return "sparse_categorical_crossentropy";
  }
  fail(
      "no loss suits {} outputs of shape {} and labels of shape {}; give the last layer a unit "
      "for each value of a label, or softmax and a unit for each class",
      activation, to_string(outputs), to_string(samples.y.shape()));
}

Loss loss_for(const Model& model, const std::string& name) {
  Loss loss(name);
  const CrossentropyOptions options{.from_logits = ends_in_logits(model)};
  if (loss.name() == "binary_crossentropy") return BinaryCrossentropy(options);
  if (loss.name() == "categorical_crossentropy") return CategoricalCrossentropy(options);
  if (loss.name() == "sparse_categorical_crossentropy") {
    return SparseCategoricalCrossentropy(options);
  }
  return loss;
}

}  // namespace

bool is_for_amounts(const Loss& loss) {
  return loss.defined() && (loss.name().starts_with("mean_") || loss.name().starts_with("huber"));
}

std::vector<Metric> default_metrics(const Loss& loss) {
  if (loss.name() == "binary_crossentropy") {
    return {metrics::BinaryAccuracy(LossImpl::of(loss).takes_logits() ? 0 : 0.5, "accuracy")};
  }
  if (loss.name().ends_with("crossentropy")) return {Metric("accuracy")};
  return {};
}

Objective read_objective(const ModelFile& file, const std::optional<std::string>& loss_flag) {
  OutputSetup output = output_setups(file.objectives(!loss_flag), 1)[0];
  const bool loss_from_file = output.loss.defined();
  if (loss_flag) output.loss = loss_for(file.model(), *loss_flag);
  return {output, file.lists_metrics(), loss_from_file};
}

void compile_model(Model& model, const Objective& objective, const Optimizer& optimizer,
                   const Dataset& data) {
  check_class_count(model, DatasetImpl::of(data));
  const Samples samples = DatasetImpl::of(data).probe();
  OutputSetup output = objective.output;
  auto& [loss, weight, metrics, weighted_metrics] = output;
  const bool open = !loss.defined();
  if (open) loss = loss_for(model, infer_loss_name(model, samples));
  const std::vector<Metric> suited = default_metrics(loss);
  if (!objective.lists_metrics && weighted_metrics.empty()) metrics = suited;
  // The file's "accuracy" was not written for this loss, and would hold logits against 0.5.
  if (!objective.loss_from_file && !suited.empty()) {
    const auto same_name = [&](const Metric& metric) { return metric.name() == suited[0].name(); };
    std::replace_if(metrics.begin(), metrics.end(), same_name, suited[0]);
    std::replace_if(weighted_metrics.begin(), weighted_metrics.end(), same_name,
                    default_metrics(loss)[0]);
  }
  model.compile({.optimizer = optimizer, .outputs = {output}});
  Report::note(fmt::format("Loss: {}{}{}", loss.name(),
                           LossImpl::of(loss).takes_logits() ? " from logits" : "",
                           open ? ", to suit the last layer and the labels" : ""));
  check_data(model, samples.x, samples.y);
}

}  // namespace surefit::cli
