#pragma once

#include <optional>

#include "surefit/tensor.h"

namespace surefit {

struct AttentionOptions {
  /// bool, true where a query sees a key. It broadcasts to [batch, heads, queries, keys], so
  /// padding is [batch, 1, 1, keys]. A query that sees no key gets the average of all the values.
  Tensor mask{};
  /// Query i sees keys 0 to i.
  bool causal = false;
  /// Multiplies the scores. By default 1 / sqrt(width).
  std::optional<double> scale{};
  /// The share of the weights that are dropped, after the softmax.
  double dropout = 0;
  /// From `random::key` or a `random::Generator`. Only dropout needs it.
  Tensor random_key{};
};

/// softmax(query key' * scale) value, for each head. All are [batch, time, heads, width], and the
/// values may have a width of their own. On a GPU, heads up to 128 wide never store their scores.
/// A second derivative does store them.
Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options = {});

}  // namespace surefit
