#pragma once

// What transformers are made of, beside Dense, Embedding and LayerNormalization.

#include <cstdint>
#include <optional>
#include <string>

#include "surefit/layers.h"

namespace surefit {

/// x times the normal distribution function at x, or if `approximate` its usual stand-in by tanh.
/// 16-bit floats are computed in float32 and rounded once.
Tensor gelu(const Tensor& x, bool approximate = false);

struct EinsumDenseOptions {
  std::string bias_axes{};  ///< The letters of the output that have a bias. By default none.
  Initializer kernel_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer bias_regularizer{};
  std::string name{};
};
/// activation(einsum(equation, x, kernel) + bias), for an equation such as "abc,cd->abd". The input
/// and the output may both begin or end with "...". `output_shape` leaves out the batch and those
/// axes, and may have kAnySize for an axis that the input has too.
struct EinsumDense : Layer {
  EinsumDense(const std::string& equation, const Shape& output_shape,
              const std::string& activation = "linear", const EinsumDenseOptions& options = {});
};

struct MultiHeadAttentionOptions {
  std::optional<std::int64_t> value_dim{};  ///< The width of a head's values. By default key_dim.
  double dropout = 0;                       ///< Of the attention weights, in training.
  bool use_bias = true;
  Shape output_shape{};  ///< The output's axes after the steps. By default the query's features.
  /// Step i attends only to steps 0 to i. In Keras this is an argument of the call.
  bool use_causal_mask = false;
  Initializer kernel_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer bias_regularizer{};
  std::optional<std::uint64_t> seed{};
  std::string name{};
};
/// Takes {query, value, key, attention_mask}, or the first few of them: the value is by default
/// the query, and the key the value. The first three are [batch, steps, features]. The last is
/// [batch, query steps, key steps] or [batch, heads, query steps, key steps], where a size may be
/// 1, and is non-zero where a query may attend to a key. Masked steps of the inputs neither attend
/// nor are attended to, and the output has the query's mask.
///
/// The weights are a kernel [features, heads, width] and a bias [heads, width] for each of the
/// query, the key and the value, then a kernel [heads, value_dim, outputs] and a bias [outputs].
struct MultiHeadAttention : Layer {
  MultiHeadAttention(std::int64_t num_heads, std::int64_t key_dim,
                     const MultiHeadAttentionOptions& options = {});
};

}  // namespace surefit
