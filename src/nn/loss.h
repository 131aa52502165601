#pragma once

#include <functional>
#include <string>

#include "data/label_values.h"
#include "nn/description.h"
#include "nn/labels.h"
#include "surefit/losses.h"

namespace surefit {

/// The inside of a Loss.
class LossImpl {
 public:
  /// Throws if the loss is not defined.
  static const LossImpl& of(const Loss& loss);

  /// Reads the labels, and throws if one does not suit predictions of this shape.
  void check_labels(const Tensor& labels, const Shape& predictions) const;
  /// Whether it is a cross-entropy with `from_logits`.
  bool takes_logits() const;

  std::string name;
  Description description;
  Reduction reduction;
  LabelRange range;
  /// The values before any reduction.
  std::function<Tensor(const Tensor& labels, const Tensor& predictions)> values;
};

}  // namespace surefit
