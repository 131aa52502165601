#pragma once

// Metrics, with Keras's names and numerics. Their state is in variables, so they work eagerly and
// inside `compile` alike.

#include <memory>
#include <string>

#include "surefit/losses.h"
#include "surefit/tensor.h"

namespace surefit {

class MetricImpl;

/// Copies are the same metric, and share its state.
class Metric {
 public:
  /// By Keras's name, under which it is reported: an accuracy or a loss. "accuracy" is binary for
  /// one output, sparse for labels that are class numbers, and categorical otherwise.
  Metric(const std::string& name);                         // NOLINT(*-explicit-*)
  Metric(const char* name) : Metric(std::string(name)) {}  // NOLINT(*-explicit-*)

  const std::string& name() const;
  /// Takes in one batch, with shapes as for the loss of the same kind.
  void update_state(const Tensor& labels, const Tensor& predictions) const;
  /// A float32 scalar, over all batches since the last reset. 0 if there were none.
  Tensor result() const;
  void reset_state() const;

 protected:
  explicit Metric(std::shared_ptr<MetricImpl> impl);

 private:
  friend class MetricImpl;
  std::shared_ptr<MetricImpl> impl_;
};

namespace metrics {

/// How often `prediction > threshold` equals the label. For logits, use a threshold of 0.
struct BinaryAccuracy : Metric {
  explicit BinaryAccuracy(double threshold = 0.5, const std::string& name = "binary_accuracy");
};
/// How often the largest prediction is where the largest label is.
struct CategoricalAccuracy : Metric {
  explicit CategoricalAccuracy(const std::string& name = "categorical_accuracy");
};
/// How often the largest prediction is that of the labelled class.
struct SparseCategoricalAccuracy : Metric {
  explicit SparseCategoricalAccuracy(const std::string& name = "sparse_categorical_accuracy");
};
/// The mean of a loss's values, whatever its reduction. Named after the loss by default.
struct MeanLoss : Metric {
  explicit MeanLoss(const Loss& loss, const std::string& name = "");
};

}  // namespace metrics
}  // namespace surefit
