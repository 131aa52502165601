// The losses and metrics of a compile_config.

#include <array>

#include "keras/format/object.h"
#include "keras/format/read.h"
#include "nn/model.h"

namespace surefit::keras {
namespace {

Reduction read_loss_basics(const Json& config) {
  config.ignore({"name"});
  require_float32(config);
  const auto value = config.find("reduction");
  // "auto" is Keras 2's word for the mean.
  const std::string name = value ? value->as<std::string>() : "auto";
  if (name == "sum_over_batch_size" || name == "mean" || name == "auto") return Reduction::Mean;
  if (name == "sum") return Reduction::Sum;
  value.value().refuse(
      R"(unsupported reduction {}: expected "sum_over_batch_size", "mean" or "sum")",
      value.value().describe());
}

template <class Made>
Loss plain_error(const Json& config) {
  return Made({.reduction = read_loss_basics(config)});
}

Loss huber(const Json& config) {
  HuberOptions options{.reduction = read_loss_basics(config)};
  config.read("delta", options.delta);
  return Huber(options);
}

template <class Made>
Loss crossentropy(const Json& config) {
  CrossentropyOptions options{.reduction = read_loss_basics(config)};
  config.read("from_logits", options.from_logits);
  config.allow_only("axis", "-1");
  config.read("label_smoothing", options.label_smoothing);
  config.allow_only("ignore_class");
  return Made(options);
}

constexpr auto kLosses = std::to_array<Class<Loss>>({
    {"BinaryCrossentropy", crossentropy<BinaryCrossentropy>},
    {"CategoricalCrossentropy", crossentropy<CategoricalCrossentropy>},
    {"Huber", huber},
    {"MeanAbsoluteError", plain_error<MeanAbsoluteError>},
    {"MeanSquaredError", plain_error<MeanSquaredError>},
    {"SparseCategoricalCrossentropy", crossentropy<SparseCategoricalCrossentropy>},
});

std::string read_metric_name(const Json& config, std::string name) {
  require_float32(config);
  config.read("name", name);
  return name;
}

Metric binary_accuracy(const Json& config) {
  double threshold = 0.5;
  config.read("threshold", threshold);
  return metrics::BinaryAccuracy(threshold, read_metric_name(config, "binary_accuracy"));
}

Metric categorical_accuracy(const Json& config) {
  return metrics::CategoricalAccuracy(read_metric_name(config, "categorical_accuracy"));
}

Metric sparse_categorical_accuracy(const Json& config) {
  return metrics::SparseCategoricalAccuracy(
      read_metric_name(config, "sparse_categorical_accuracy"));
}

template <class Made>
Metric top_k(const Json& config) {
  std::int64_t k = 5;
  config.read("k", k);
  config.allow_only("from_sorted_ids", "false");
  return Made(k, read_metric_name(config, Made().name()));
}

template <class Made>
Metric at_threshold(const Json& config) {
  metrics::ThresholdOptions options{.name = read_metric_name(config, "")};
  if (const auto value = config.find("thresholds")) {
    const std::vector<double> thresholds = read_numbers(untupled(*value));
    if (thresholds.size() != 1) value->refuse("expected one threshold, got {}", thresholds.size());
    options.threshold = thresholds[0];
  }
  config.read("class_id", options.class_id);
  config.allow_only("top_k");
  return Made(options);
}

Metric auc(const Json& config) {
  metrics::AUCOptions options{.name = read_metric_name(config, "auc")};
  config.read("num_thresholds", options.num_thresholds);
  config.read("curve", options.curve);
  config.read("from_logits", options.from_logits);
  config.allow_only("summation_method", R"("interpolation")");
  config.allow_only("multi_label", "false");
  for (const char* key : {"thresholds", "num_labels", "label_weights"}) config.allow_only(key);
  return metrics::AUC(options);
}

template <Loss (*ReadLoss)(const Json&)>
Metric mean_of(const Json& config) {
  return metrics::MeanLoss(ReadLoss(config), read_metric_name(config, ""));
}

constexpr auto kMetrics = std::to_array<Class<Metric>>({
    {"AUC", auc},
    {"BinaryAccuracy", binary_accuracy},
    {"BinaryCrossentropy", mean_of<crossentropy<BinaryCrossentropy>>},
    {"CategoricalAccuracy", categorical_accuracy},
    {"CategoricalCrossentropy", mean_of<crossentropy<CategoricalCrossentropy>>},
    {"Huber", mean_of<huber>},
    {"MeanAbsoluteError", mean_of<plain_error<MeanAbsoluteError>>},
    {"MeanSquaredError", mean_of<plain_error<MeanSquaredError>>},
    {"Precision", at_threshold<metrics::Precision>},
    {"Recall", at_threshold<metrics::Recall>},
    {"SparseCategoricalAccuracy", sparse_categorical_accuracy},
    {"SparseCategoricalCrossentropy", mean_of<crossentropy<SparseCategoricalCrossentropy>>},
    {"SparseTopKCategoricalAccuracy", top_k<metrics::SparseTopKCategoricalAccuracy>},
    {"TopKCategoricalAccuracy", top_k<metrics::TopKCategoricalAccuracy>},
});

/// The entry of each output, in a list or in a dictionary by name. Anything else serves them all.
std::vector<Json> by_output(const Json& given, const std::vector<std::string>& names) {
  const Json value = untupled(given);
  if (value.is_list()) {
    if (value.items().size() == names.size()) return value.items();
    value.refuse("expected an entry for each of {} outputs, got {}", names.size(),
                 value.items().size());
  }
  const bool by_name = value.is_object() && !value.find("class_name");
  std::vector<Json> entries;
  entries.reserve(names.size());
  for (const std::string& name : names) entries.push_back(by_name ? value.member(name) : value);
  return entries;
}

void add_metrics(std::vector<Metric>& metrics, const Json& given) {
  const Json value = untupled(given);
  if (value.is_list()) {
    for (const Json& item : value.items()) add_metrics(metrics, item);
  } else if (!value.is_null()) {
    metrics.push_back(read_metric(value));
  }
}

}  // namespace

Loss read_loss(const Json& value) { return read_named<Loss>(value, "loss", kLosses); }

Metric read_metric(const Json& value) { return read_named<Metric>(value, "metric", kMetrics); }

TrainingSetup read_objectives(const Json& config, const Model& model, bool with_loss) {
  std::vector<std::string> names = ModelImpl::of(model).output_names();
  if (names.empty()) names.emplace_back();
  std::vector<OutputSetup> outputs(names.size());
  const std::vector<Json> losses = by_output(config.member("loss"), names);
  const std::vector<Json> weights = by_output(config.member("loss_weights"), names);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (with_loss && !losses[i].is_null()) outputs[i].loss = read_loss(losses[i]);
    if (!weights[i].is_null()) outputs[i].loss_weight = weights[i].as<double>();
  }
  for (const auto& [key, list] : {std::pair("metrics", &OutputSetup::metrics),
                                  std::pair("weighted_metrics", &OutputSetup::weighted_metrics)}) {
    const Json value = untupled(config.member(key));
    if (value.is_empty()) continue;
    // With one output, a list holds its metrics.
    const auto entries =
        outputs.size() == 1 && value.is_list() ? std::vector{value} : by_output(value, names);
    for (std::size_t i = 0; i < outputs.size(); ++i) add_metrics(outputs[i].*list, entries[i]);
  }
  if (outputs.size() > 1 || outputs[0].loss_weight != 1) return {.outputs = std::move(outputs)};
  const OutputSetup& only = outputs[0];
  return {.loss = only.loss, .metrics = only.metrics, .weighted_metrics = only.weighted_metrics};
}

}  // namespace surefit::keras
