#include "keras/format/write_training.h"

#include "keras/format/write_model.h"
#include "nn/inspect.h"
#include "nn/metric.h"
#include "nn/objectives.h"

namespace surefit::keras {
namespace {

std::string loss_json(const Loss& loss) {
  return loss.defined() ? object_json(describe(loss), "keras.losses") : "null";
}

std::string metric_json(const Metric& metric) {
  const Description& description = MetricImpl::of(metric).description();
  if (description.class_name.empty()) return json_string(metric.name());
  // Keras has no metric of that class, but takes any loss as one.
  const bool only_a_loss = description.class_name == "Huber";
  return object_json(description, only_a_loss ? "keras.losses" : "keras.metrics");
}

std::string metrics_json(const std::vector<Metric>& metrics) {
  std::vector<std::string> items;
  items.reserve(metrics.size());
  for (const Metric& metric : metrics) items.push_back(metric_json(metric));
  return items.empty() ? "null" : json_list(items);
}

}  // namespace

std::string compile_config_json(const TrainingSetup& setup) {
  // A setup that names no outputs is written as that of one, which Keras applies to all.
  const auto outputs = output_setups(setup, setup.outputs.empty() ? 1 : setup.outputs.size());
  const auto each = [&](const auto& text_of) {
    std::vector<std::string> items;
    items.reserve(outputs.size());
    for (const OutputSetup& output : outputs) items.push_back(text_of(output));
    return items.size() == 1 ? items[0] : json_list(items);
  };
  const auto weight_json = [](const OutputSetup& output) {
    return fmt::format("{:.16e}", output.loss_weight);  // Keras refuses a bare integer.
  };
  return json_object({
      {"optimizer", object_json(describe(setup.optimizer), "keras.optimizers")},
      {"loss", each([](const OutputSetup& output) { return loss_json(output.loss); })},
      {"loss_weights", setup.outputs.empty() ? "null" : each(weight_json)},
      {"metrics", each([](const OutputSetup& output) { return metrics_json(output.metrics); })},
      {"weighted_metrics",
       each([](const OutputSetup& output) { return metrics_json(output.weighted_metrics); })},
      {"run_eagerly", "false"},
      {"steps_per_execution", "1"},
      {"jit_compile", json_string("auto")},
  });
}

}  // namespace surefit::keras
