#pragma once

// How sample weights and masks meet the values of a loss or a metric.

#include <functional>
#include <string_view>

#include "surefit/tensor.h"

namespace surefit {

using ValueFunction = std::function<Tensor(const Tensor& labels, const Tensor& predictions)>;

/// Values, with what each counts for. Members that are defined have one shape.
struct Weighted {
  Tensor values;
  Tensor mask;     ///< bool. Not defined if the predictions have no mask.
  Tensor weights;  ///< float32, and 0 where masked. Not defined if every value counts for 1.

  /// The values times their weights, and 0 where masked even if the value is NaN.
  Tensor products() const;
};

/// Computes the values, and spreads `sample_weight`, if it is defined, and the predictions' mask
/// over them. Both have leading axes of the values. Errors name `user`.
Weighted weigh(std::string_view user, const ValueFunction& function, const Tensor& labels,
               const Tensor& predictions, const Tensor& sample_weight);

}  // namespace surefit
