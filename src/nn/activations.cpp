#include "nn/activations.h"

#include <numbers>

#include "ops/promotion.h"
#include "surefit/ops.h"
#include "surefit/transformer_layers.h"

namespace surefit {
namespace {

Tensor relu6(const Tensor& x) { return where(x >= 6, 6.0, relu(x)); }
Tensor hard_sigmoid(const Tensor& x) { return relu6(x + 3) / 6; }
Tensor selu(const Tensor& x) { return 1.0507009873554805 * elu(x, 1.6732632423543772); }
Tensor soft_shrink(const Tensor& x) { return where(abs(x) <= 0.5, 0.0, x - 0.5 * sign(x)); }

Tensor sparse_plus(const Tensor& x) {
  return where(x <= -1, 0.0, where(x >= 1, x, square(x + 1) / 4));
}

Tensor glu(const Tensor& x) {
  if (x.rank() == 0 || x.dim(-1) % 2 != 0) {
    fail("glu: the last axis must have an even size, got {}", to_string(x.shape()));
  }
  const Tensors halves = split(x, 2, -1);
  return halves[0] * sigmoid(halves[1]);
}

constexpr NamedActivation kActivations[] = {
    {"celu", [](const Tensor& x) { return elu(x, 1); }},
    {"elu", [](const Tensor& x) { return elu(x, 1); }},
    {"exponential", exp},
    {"gelu", [](const Tensor& x) { return gelu(x); }},
    {"glu", glu},
    {"hard_shrink", [](const Tensor& x) { return where(abs(x) <= 0.5, 0.0, x); }},
    {"hard_sigmoid", hard_sigmoid},
    {"hard_silu", [](const Tensor& x) { return x * hard_sigmoid(x); }, "hard_swish"},
    {"hard_tanh", [](const Tensor& x) { return clip(x, -1.0, 1.0); }},
    {"leaky_relu", [](const Tensor& x) { return leaky_relu(x, 0.2); }},
    {"linear", [](const Tensor& x) { return x; }},
    {"log_sigmoid", [](const Tensor& x) { return -softplus(-x); }},
    {"log_softmax", [](const Tensor& x) { return log_softmax(x); }},
    {"mish", [](const Tensor& x) { return x * tanh(softplus(x)); }},
    {"relu", relu},
    {"relu6", relu6},
    {"selu", selu},
    {"sigmoid", sigmoid},
    {"silu", [](const Tensor& x) { return x * sigmoid(x); }, "swish"},
    {"soft_shrink", soft_shrink},
    {"softmax", [](const Tensor& x) { return softmax(x); }},
    {"softplus", softplus},
    {"softsign", [](const Tensor& x) { return x / (1 + abs(x)); }},
    {"sparse_plus", sparse_plus},
    {"sparse_sigmoid", [](const Tensor& x) { return 0.5 * clip(x + 1, 0.0, 2.0); }},
    {"squareplus", [](const Tensor& x) { return 0.5 * (x + sqrt(square(x) + 4)); }},
    {"tanh", tanh},
    {"tanh_shrink", [](const Tensor& x) { return x - tanh(x); }},
};

}  // namespace

const NamedActivation& find_activation(std::string_view name) {
  return look_up<ActivationFunction>("activation", name, kActivations);
}

Tensor gelu(const Tensor& x, bool approximate) {
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Tensor wide = x.dtype() == DType::Float64 ? x : as_float32(x);
  const Tensor step = approximate ? tanh(kSlope * wide * (1 + 0.044715 * square(wide)))
                                  : erf(wide * (1 / std::numbers::sqrt2));
  return cast(0.5 * wide * (1 + step), floating_dtype({x}));
}

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  return where(x >= 0, x, x * negative_slope);
}

Tensor elu(const Tensor& x, double alpha) {
  // The branch not taken must stay finite, or its gradient of 0 times infinity would be NaN.
  const Tensor positive = x > 0;
  return where(positive, x, alpha * expm1(where(positive, 0.0, x)));
}

}  // namespace surefit
