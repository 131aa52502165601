#pragma once

// What the attention operations and their kernels agree on.

#include <cstdint>

#include "ir/op_def.h"

namespace surefit {

struct Attention {
  /// The score of a key that is not seen. It is finite, so a query that sees none has no NaN.
  static constexpr float kUnseen = -2e38F;
  /// The fused kernels take widths that are multiples of this.
  static constexpr std::int64_t kWidthUnit = 16;

  /// The operands of every attention operation. Only gradients have those from kUpstream on, of
  /// which the last three are [batch, queries, heads].
  enum Input : int {
    kQuery,
    kKey,
    kValue,
    kMask,  ///< Of rank 4, with sizes of 1 where it broadcasts.
    kRandomKey,
    kUpstream,
    kLargest,  ///< Each query's largest score.
    kTotal,    ///< Its sum of exp(score - largest).
    kDelta,    ///< Its sum of upstream * result.
  };

  /// What a kernel of kFusedAttention writes.
  enum class AttentionKind : std::uint8_t {
    Result,     ///< The result, and then what kLargest and kTotal take.
    Gradients,  ///< Of the query, the key and the value, stacked as those are.
  };

  std::int64_t batch, queries, keys, heads;
  std::int64_t width;  ///< The larger of the keys' and the values'.
  double scale, dropout;
  bool has_mask, causal;
  Shape mask;
  AttentionKind kind = AttentionKind::Result;
  /// Of a fused kernel that has only some samples of a batch, and draws their dropout.
  std::int64_t first_sample = 0;
  DType dtype = DType::Float32;  ///< Of a fused kernel's operands.
  /// A fused kernel may find the last two or three of query, key and value in one tensor, which is
  /// [batch, time, stacked, heads, width] and is given for each of them.
  int stacked = 1;

  /// How many operands lie in the same tensor as `input`, and how many of those come before it.
  int stack_of(int input) const {
    return input <= kValue && input > kValue - stacked ? stacked : 1;
  }
  int layer_of(int input) const { return stack_of(input) > 1 ? input - (kMask - stacked) : 0; }

  /// Dropout draws [batch, heads, queries, this], so that each query starts a new four of draws.
  std::int64_t draws_per_query() const { return round_up(keys, 4); }
  /// Along batch, heads, queries and keys.
  Ints mask_strides() const { return broadcast_strides(mask, {batch, heads, queries, keys}); }
  /// A weight is kept if its draw is below this.
  std::int64_t keep_threshold() const;

  void list(AttrWriter& write) const;
};

/// Composites, which a device may expand to calls of kFusedAttention.
extern const OpDef kAttention, kAttentionGradient;
extern const OpDef kFusedAttention;

}  // namespace surefit
