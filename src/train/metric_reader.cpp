#include "train/metric_reader.h"

#include "ir/eager_scope.h"
#include "surefit/ops.h"

namespace surefit {

MetricReader::MetricReader(const StepFunction& step_function, const CompileOptions& options) {
  const auto pack = [&] {
    Tensors values;
    for (const auto& [name, value] : step_function.read_metrics()) {
      names_.push_back(name);
      values.push_back(cast(value, DType::Float32));
    }
    {
      const EagerScope eager;
      values_ = Variable(zeros({std::ssize(values)}), "metrics", false);
    }
    values_.assign(values.empty() ? values_.value() : stack(values));
  };
  pack_.emplace(pack, options);
}

Logs MetricReader::operator()() const {
  pack_.value().run();
  if (names_.empty()) synchronize(values_.device());
  const std::vector<float> values = values_.value().to_vector<float>();
  Logs logs;
  for (std::size_t i = 0; i < values.size(); ++i) logs[names_[i]] = values[i];
  return logs;
}

Logs read_eagerly(const StepFunction& step_function, Device device) {
  synchronize(device);
  Logs logs;
  for (const auto& [name, value] : step_function.read_metrics()) logs[name] = value.item<float>();
  return logs;
}

}  // namespace surefit
