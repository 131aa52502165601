#pragma once

// Metrics, with Keras's names and numerics. Their state is in variables, so they work eagerly and
// inside `compile` alike.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "surefit/losses.h"
#include "surefit/tensor.h"

namespace surefit {

class MetricImpl;

/// Copies are the same metric, and share its state.
class Metric {
 public:
  /// By Keras's name, under which it is reported: that of a metric below, or of a loss. "accuracy"
  /// is binary for one output, sparse for labels that are class numbers, and categorical otherwise.
  Metric(const std::string& name);                         // NOLINT(*-explicit-*)
  Metric(const char* name) : Metric(std::string(name)) {}  // NOLINT(*-explicit-*)

  const std::string& name() const;
  /// Takes in one batch, with shapes as for the loss of the same kind. Places that the
  /// predictions' mask hides do not count.
  void update_state(const Tensor& labels, const Tensor& predictions,
                    const Tensor& sample_weight = {}) const;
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
/// How often fewer than `k` predictions are larger than that of the largest label.
struct TopKCategoricalAccuracy : Metric {
  explicit TopKCategoricalAccuracy(std::int64_t k = 5,
                                   const std::string& name = "top_k_categorical_accuracy");
};
/// The same for labels that are class numbers.
struct SparseTopKCategoricalAccuracy : Metric {
  explicit SparseTopKCategoricalAccuracy(
      std::int64_t k = 5, const std::string& name = "sparse_top_k_categorical_accuracy");
};

// For these three, labels have the predictions' shape, and any but 0 is positive.

struct ThresholdOptions {
  double threshold = 0.5;  ///< A prediction above it is positive. For logits, use 0.
  std::optional<std::int64_t> class_id{};  ///< Counts only this place along the last axis.
  std::string name{};                      ///< By default "precision" or "recall".
};
/// The share of the positive predictions that have a positive label.
struct Precision : Metric {
  explicit Precision(const ThresholdOptions& options = {});
};
/// The share of the positive labels that have a positive prediction.
struct Recall : Metric {
  explicit Recall(const ThresholdOptions& options = {});
};

struct AUCOptions {
  std::int64_t num_thresholds = 200;  ///< Spread evenly from 0 to 1. At most 10,000.
  std::string curve = "ROC";          ///< Or "PR", for precision against recall.
  bool from_logits = false;
  std::string name = "auc";
};
/// The area under a curve, interpolated between the thresholds.
struct AUC : Metric {
  explicit AUC(const AUCOptions& options = {});
};

/// The mean of a loss's values, whatever its reduction. Named after the loss by default.
struct MeanLoss : Metric {
  explicit MeanLoss(const Loss& loss, const std::string& name = "");
};

}  // namespace metrics
}  // namespace surefit
