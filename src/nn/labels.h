#pragma once

// How labels meet predictions, for losses and metrics alike. Errors name `user`.

#include <string_view>

#include "surefit/tensor.h"

namespace surefit {

struct Aligned {
  Tensor labels;
  Tensor predictions;
};

/// Both as floats of one shape. A last axis of size 1 is added or dropped as Keras does it;
/// any other difference throws, because broadcasting would compare every row with every other.
Aligned align(std::string_view user, const Tensor& labels, const Tensor& predictions);

/// Class numbers as int32, in the shape of `predictions` without its last axis. A label that is
/// not a whole number becomes -1.
Tensor class_numbers(std::string_view user, const Tensor& labels, const Tensor& predictions);

/// Whether the labels are class numbers, going by the shapes alone, as Keras does.
bool looks_sparse(const Shape& labels, const Shape& predictions);

}  // namespace surefit
