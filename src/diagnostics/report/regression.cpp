#include "diagnostics/report/regression.h"

#include <cmath>
#include <limits>

namespace surefit {

void Regression::Output::add(Point point) {
  const double actual = point.actual;
  const double error = point.predicted - actual;
  const double deviation = actual - mean;
  mean += deviation / static_cast<double>(++count);
  squared_deviations += deviation * (actual - mean);
  absolute_errors += std::abs(error);
  squared_errors += error * error;
  if (points.size() < kMostPoints) return points.push_back(point);
  // Reservoir sampling, with a hash for a random number, so that the page repeats.
  const auto seen = static_cast<std::uint64_t>(count);
  const std::uint64_t place = (seen * 0x9e3779b97f4a7c15 >> 24) % seen;
  if (place < kMostPoints) points[place] = point;
}

double Regression::Output::r2() const {
  return squared_deviations > 0 ? 1 - squared_errors / squared_deviations
                                : std::numeric_limits<double>::quiet_NaN();
}

double Regression::Output::mean_absolute_error() const {
  return absolute_errors / static_cast<double>(count);
}

double Regression::Output::root_mean_squared_error() const {
  return std::sqrt(squared_errors / static_cast<double>(count));
}

bool Regression::suits_loss(const std::string& name) {
  return name.starts_with("mean_") || name.starts_with("huber") || name == "log_cosh" ||
         name == "poisson";
}

bool Regression::add(const Tensor& labels, const Tensor& predictions) {
  if (labels.size() != predictions.size() || labels.size() == 0) return false;
  if (outputs.empty()) {
    const std::int64_t width = predictions.rank() == 2 ? predictions.dim(1) : 1;
    outputs.resize(width <= kMostOutputs ? width : 1);
  }
  const auto actual = labels.to_vector<float>();
  const auto predicted = predictions.to_vector<float>();
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (!std::isfinite(actual[i]) || !std::isfinite(predicted[i])) return false;
    outputs[i % outputs.size()].add({actual[i], predicted[i]});
  }
  return true;
}

bool Regression::full() const {
  constexpr std::int64_t kMostValues = 1'000'000;
  return !outputs.empty() && outputs[0].count >= kMostValues;
}

}  // namespace surefit
