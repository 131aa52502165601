// The objects of a compile_config: optimizers, losses and metrics.

#include <array>

#include "formats/keras/object.h"
#include "formats/keras/read.h"

namespace surefit::keras {
namespace {

void read_optimizer_basics(const Json& config, double& learning_rate) {
  if (const auto rate = config.find("learning_rate"); rate && rate->is_object()) {
    rate->refuse("unsupported schedule {}: expected a number", (*rate)["class_name"].describe());
  }
  config.read("learning_rate", learning_rate);
  for (const char* key : {"weight_decay", "clipnorm", "global_clipnorm", "clipvalue",
                          "loss_scale_factor", "gradient_accumulation_steps"}) {
    config.allow_only(key);
  }
  config.allow_only("use_ema", "false");
  config.ignore({"name", "ema_momentum", "ema_overwrite_frequency"});
}

Optimizer adam(const Json& config) {
  AdamOptions options;
  read_optimizer_basics(config, options.learning_rate);
  config.read("beta_1", options.beta_1);
  config.read("beta_2", options.beta_2);
  config.read("epsilon", options.epsilon);
  config.read("amsgrad", options.amsgrad);
  return Adam(options);
}

Optimizer sgd(const Json& config) {
  SGDOptions options;
  read_optimizer_basics(config, options.learning_rate);
  config.read("momentum", options.momentum);
  config.read("nesterov", options.nesterov);
  return SGD(options);
}

constexpr auto kOptimizers = std::to_array<Class<Optimizer>>({
    {"Adam", adam},
    {"SGD", sgd},
});

Reduction read_loss_basics(const Json& config) {
  config.ignore({"name"});
  require_float32(config);
  const auto value = config.find("reduction");
  // "auto" is Keras 2's word for the mean.
  const std::string name = value ? value->as<std::string>() : "auto";
  if (name == "sum_over_batch_size" || name == "mean" || name == "auto") return Reduction::Mean;
  if (name == "sum") return Reduction::Sum;
  value->refuse(R"(unsupported reduction {}: expected "sum_over_batch_size", "mean" or "sum")",
                value->describe());
}

Loss mean_squared_error(const Json& config) {
  return MeanSquaredError({.reduction = read_loss_basics(config)});
}

template <class Made>
Loss crossentropy(const Json& config) {
  CrossentropyOptions options{.reduction = read_loss_basics(config)};
  config.read("from_logits", options.from_logits);
  config.allow_only("axis", "-1");
  config.allow_only("label_smoothing", "0");
  config.allow_only("ignore_class");
  return Made(options);
}

constexpr auto kLosses = std::to_array<Class<Loss>>({
    {"BinaryCrossentropy", crossentropy<BinaryCrossentropy>},
    {"CategoricalCrossentropy", crossentropy<CategoricalCrossentropy>},
    {"MeanSquaredError", mean_squared_error},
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

template <Loss (*ReadLoss)(const Json&)>
Metric mean_of(const Json& config) {
  return metrics::MeanLoss(ReadLoss(config), read_metric_name(config, ""));
}

constexpr auto kMetrics = std::to_array<Class<Metric>>({
    {"BinaryAccuracy", binary_accuracy},
    {"BinaryCrossentropy", mean_of<crossentropy<BinaryCrossentropy>>},
    {"CategoricalAccuracy", categorical_accuracy},
    {"CategoricalCrossentropy", mean_of<crossentropy<CategoricalCrossentropy>>},
    {"MeanSquaredError", mean_of<mean_squared_error>},
    {"SparseCategoricalAccuracy", sparse_categorical_accuracy},
    {"SparseCategoricalCrossentropy", mean_of<crossentropy<SparseCategoricalCrossentropy>>},
});

}  // namespace

Optimizer read_optimizer(const Json& value) {
  return read_named<Optimizer>(value, "optimizer", kOptimizers);
}

Loss read_loss(const Json& value) { return read_named<Loss>(value, "loss", kLosses); }

Metric read_metric(const Json& value) { return read_named<Metric>(value, "metric", kMetrics); }

}  // namespace surefit::keras
