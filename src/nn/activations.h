#pragma once

#include <string_view>

#include "nn/names.h"
#include "surefit/tensor.h"

namespace surefit {

/// Takes a floating-point tensor.
using ActivationFunction = Tensor (*)(const Tensor&);
using NamedActivation = Named<ActivationFunction>;

const NamedActivation& find_activation(std::string_view name);

Tensor leaky_relu(const Tensor& x, double negative_slope);
Tensor elu(const Tensor& x, double alpha);

}  // namespace surefit
