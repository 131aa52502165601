#pragma once

#include <string_view>

#include "nn/names.h"
#include "surefit/tensor.h"

namespace surefit {

/// Takes a floating-point tensor.
using ActivationFunction = Tensor (*)(const Tensor&);
using NamedActivation = Named<ActivationFunction>;

const NamedActivation& find_activation(std::string_view name);

/// `x` itself if it is floating-point, else its values as float32.
Tensor as_float(const Tensor& x);

Tensor leaky_relu(const Tensor& x, double negative_slope);
Tensor elu(const Tensor& x, double alpha);

}  // namespace surefit
