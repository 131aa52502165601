#pragma once

#include <string>
#include <utility>

#include "nn/description.h"
#include "surefit/metrics.h"

namespace surefit {

/// Whether a threshold is meant for probabilities. One of 0 is meant for logits.
inline bool is_probability(double threshold) { return threshold > 0 && threshold < 1; }

/// The inside of a Metric.
class MetricImpl {
 public:
  enum class Better { Lower, Higher };

  static MetricImpl& of(const Metric& metric) { return *metric.impl_; }

  virtual ~MetricImpl() = default;
  MetricImpl(const MetricImpl&) = delete;
  MetricImpl& operator=(const MetricImpl&) = delete;

  const std::string& name() const { return name_; }
  Better better() const { return better_; }
  /// The class's name is empty for "accuracy", which Keras knows only by that name.
  const Description& description() const { return description_; }

  /// Whether it is right only for predictions from 0 to 1.
  virtual bool needs_probabilities() const { return false; }

  /// `sample_weight` need not be defined.
  virtual void update(const Tensor& labels, const Tensor& predictions,
                      const Tensor& sample_weight) = 0;
  virtual Tensor result() const = 0;
  virtual void reset() = 0;

 protected:
  MetricImpl(std::string name, Description description, Better better)
      : name_(std::move(name)), description_(std::move(description)), better_(better) {
    description_.config["name"] = name_;
  }

 private:
  std::string name_;
  Description description_;
  Better better_;
};

}  // namespace surefit
