#pragma once

#include "surefit/tensor.h"

namespace surefit::default_model {

struct LinearFit {
  Tensor kernel;     ///< float32 [features, labels].
  Tensor bias;       ///< float32 [labels].
  double error = 0;  ///< The mean squared error on each row of the fit to all other rows.
};

/// Ridge regression of `labels` [rows, labels] on `features` [rows, features], with the penalty
/// that gives the least such error. It is all zeros if a value is not finite. The time grows with
/// the cube of the features.
LinearFit ridge_regression(const Tensor& features, const Tensor& labels);

}  // namespace surefit::default_model
