#pragma once

// Losses, with Keras's names, defaults and numerics. Each gives one value for every place along
// all axes of the predictions but the last, and then reduces those values.

#include <memory>
#include <string>

#include "surefit/tensor.h"

namespace surefit {

class LossImpl;

/// Mean is Keras's "sum_over_batch_size".
enum class Reduction { Mean, Sum, None };

class Loss {
 public:
  /// No loss. Only `defined()` may be called on it.
  Loss() = default;
  /// By Keras's name, such as "mse" or "binary_crossentropy", with its defaults.
  Loss(const std::string& name);                       // NOLINT(*-explicit-*)
  Loss(const char* name) : Loss(std::string(name)) {}  // NOLINT(*-explicit-*)

  bool defined() const { return impl_ != nullptr; }
  /// Such as "mean_squared_error".
  const std::string& name() const;

  /// Labels never broadcast: they may differ from the shape expected only by a last axis of 1.
  /// `sample_weight` has leading axes of the values, and multiplies them. The mean divides by the
  /// number of values that the predictions' mask leaves, not by the sum of the weights.
  Tensor operator()(const Tensor& labels, const Tensor& predictions,
                    const Tensor& sample_weight = {}) const;

 protected:
  explicit Loss(std::shared_ptr<const LossImpl> impl);

 private:
  friend class LossImpl;
  std::shared_ptr<const LossImpl> impl_;
};

struct LossOptions {
  Reduction reduction = Reduction::Mean;
};
/// Labels have the predictions' shape.
struct MeanSquaredError : Loss {
  explicit MeanSquaredError(const LossOptions& options = {});
};
struct MeanAbsoluteError : Loss {
  explicit MeanAbsoluteError(const LossOptions& options = {});
};

struct HuberOptions {
  double delta = 1;
  Reduction reduction = Reduction::Mean;
};
/// Half the squared error up to an error of `delta`, and a straight line from there.
struct Huber : Loss {
  explicit Huber(const HuberOptions& options = {});
};

struct CrossentropyOptions {
  /// Whether the predictions are logits, not probabilities. Probabilities that come straight from
  /// `softmax` or `sigmoid` are replaced by their logits; others are clipped to [1e-7, 1 - 1e-7].
  bool from_logits = false;
  Reduction reduction = Reduction::Mean;
  /// The share of each label that is spread evenly over the classes. Not for class numbers.
  double label_smoothing = 0;
};
/// Labels have the predictions' shape, and lie in [0, 1].
struct BinaryCrossentropy : Loss {
  explicit BinaryCrossentropy(const CrossentropyOptions& options = {});
};
/// Predictions and labels are [..., classes]; each row of labels is one-hot or a distribution.
struct CategoricalCrossentropy : Loss {
  explicit CategoricalCrossentropy(const CrossentropyOptions& options = {});
};
/// Predictions are [..., classes] and labels are [...]: whole numbers in [0, classes).
struct SparseCategoricalCrossentropy : Loss {
  explicit SparseCategoricalCrossentropy(const CrossentropyOptions& options = {});
};

}  // namespace surefit
