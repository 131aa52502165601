#include "fused/attention.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "autodiff/composite_gradient.h"
#include "core/dtypes.h"
#include "core/errors.h"
#include "core/tensor_impl.h"
#include "ir/dispatch.h"
#include "ops/layout.h"
#include "ops/promotion.h"
#include "surefit/attention.h"
#include "surefit/ops.h"
#include "surefit/random.h"

namespace surefit {
namespace {

Types attention_types(const Types& inputs, const Attrs&) {
  const Shape& query = inputs[Attention::kQuery].shape;
  const TensorType& value = inputs[Attention::kValue];
  Shape shape{query[0], query[1], query[query.size() - 2]};
  const TensorType statistic{shape, held_as(value.dtype)};
  shape.push_back(value.shape.back());
  return {{shape, value.dtype}, statistic, statistic};
}

/// Between [batch, time, heads, width] and [batch, heads, time, width].
Tensor swap_heads(const Tensor& x) { return transpose(x, {0, 2, 1, 3}); }

/// The softmax over the keys, in full: [batch, heads, queries, keys].
class AttentionWeights {
 public:
  AttentionWeights(const Tensors& in, const Attrs& attrs) : a_(attrs.as<Attention>()) {
    if (a_.has_mask) seen_ = in[Attention::kMask];
    if (a_.causal) {
      const Tensor earlier = arange(a_.keys) <= expand_dims(arange(a_.queries), 1);
      seen_ = a_.has_mask ? logical_and(seen_, earlier) : earlier;
    }
    if (a_.dropout > 0) {
      const Tensor draws = random::bits(in[Attention::kRandomKey],
                                        {a_.batch, a_.heads, a_.queries, a_.draws_per_query()});
      kept_ = narrow(draws, 3, 0, a_.keys) < a_.keep_threshold();
    }
    const Tensor scores = where_seen(
        matmul(swap_heads(in[Attention::kQuery]), transpose(in[Attention::kKey], {0, 2, 3, 1})) *
            a_.scale,
        Attention::kUnseen);
    largest = max(scores, -1, true);
    const Tensor powers = exp(scores - largest);
    total = sum(powers, -1, true);
    weights = powers / total;
  }

  Tensor where_seen(const Tensor& x, double otherwise) const {
    return seen_.defined() ? where(seen_, x, otherwise) : x;
  }
  Tensor dropped(const Tensor& x) const {
    return kept_.defined() ? where(kept_, x * (1 / (1 - a_.dropout)), 0) : x;
  }

  Tensor largest, total, weights;

 private:
  Attention a_;
  Tensor seen_, kept_;
};

Tensors attention_in_parts(const Tensors& in, const Attrs& attrs) {
  const AttentionWeights w(in, attrs);
  return {swap_heads(matmul(w.dropped(w.weights), swap_heads(in[Attention::kValue]))),
          squeeze(swap_heads(w.largest), -1), squeeze(swap_heads(w.total), -1)};
}

/// In a compiled step, the weights are merged with those of the forward pass.
Tensors attention_gradient_in_parts(const Tensors& in, const Attrs& attrs) {
  const AttentionWeights w(in, attrs);
  const Tensor upstream = swap_heads(in[Attention::kUpstream]);
  const Tensor of_weights =
      w.dropped(matmul(upstream, transpose(in[Attention::kValue], {0, 2, 3, 1})));
  const Tensor delta = swap_heads(expand_dims(in[Attention::kDelta], -1));
  const Tensor of_scores =
      w.where_seen(w.weights * (of_weights - delta) * attrs.as<Attention>().scale, 0);
  return {swap_heads(matmul(of_scores, swap_heads(in[Attention::kKey]))),
          swap_heads(matmul(swap_last(of_scores), swap_heads(in[Attention::kQuery]))),
          swap_heads(matmul(swap_last(w.dropped(w.weights)), upstream))};
}

}  // namespace

constexpr OpDef kFusedAttention{.name = "fused_attention",
                                .kind = OpKind::Native,
                                .infer =
                                    [](const Types& inputs, const Attrs& attrs) {
                                      const auto& a = attrs.as<Attention>();
                                      if (a.kind == Attention::AttentionKind::Result)
                                        return attention_types(inputs, attrs);
                                      return Types(inputs.begin(), inputs.begin() + 4 - a.stacked);
                                    },
                                .gradient = no_gradient,
                                .takes_narrow = true};

namespace {

/// Runs a fused kernel, with zeros after every head's columns up to a width that it takes.
Tensors run_fused(Attention::AttentionKind kind, Tensors in, const Attrs& given) {
  Attention a = given.as<Attention>();
  a.kind = kind;
  a.width = round_up(a.width, Attention::kWidthUnit);
  for (const std::size_t i :
       {Attention::kQuery, Attention::kKey, Attention::kValue, Attention::kUpstream}) {
    if (i < in.size() && in[i].dim(3) != a.width)
      in[i] = pad(in[i], {{0, 0}, {0, 0}, {0, 0}, {0, a.width - in[i].dim(3)}});
  }
  a.dtype = in[0].dtype();
  return invoke_all(kFusedAttention, in, a);
}

Tensor as_wide_as(const Tensor& x, const Tensor& model) { return narrow(x, 3, 0, model.dim(3)); }

Tensors fused_attention(const Tensors& in, const Attrs& attrs) {
  Tensors outputs = run_fused(Attention::AttentionKind::Result, in, attrs);
  outputs[0] = as_wide_as(outputs[0], in[Attention::kValue]);
  return outputs;
}

Tensors fused_attention_gradient(const Tensors& in, const Attrs& attrs) {
  Tensors gradients = run_fused(Attention::AttentionKind::Gradients, in, attrs);
  for (std::size_t i = 0; i < gradients.size(); ++i) gradients[i] = as_wide_as(gradients[i], in[i]);
  return gradients;
}

}  // namespace

SUREFIT_OP(
    kAttentionGradient, .name = "attention_gradient", .kind = OpKind::Composite,
    .infer = [](const Types& in, const Attrs&) { return Types(in.begin(), in.begin() + 3); },
    .gradient =
        [](const GradArgs& a) { return composite_gradient(a, attention_gradient_in_parts); },
    .expand = attention_gradient_in_parts, .expand_for_library = fused_attention_gradient);

SUREFIT_OP(
    kAttention, .name = "attention", .kind = OpKind::Composite, .infer = attention_types,
    .gradient =
        [](const GradArgs& a) {
          // The two statistics only spare a kernel some work, so no gradient is lost through them.
          if (!a.upstream().defined()) return Tensors{};
          const DType wide = held_as(a.output().dtype());
          Tensors in = a.inputs;
          in.insert(in.end(), {a.upstream(), a.outputs[1], a.outputs[2],
                               sum(cast(a.upstream(), wide) * cast(a.output(), wide), -1)});
          const Tensors found = invoke_all(kAttentionGradient, in, a.attrs);
          return a.each([&] { return found[0]; }, [&] { return found[1]; },
                        [&] { return found[2]; });
        },
    .expand = attention_in_parts, .expand_for_library = fused_attention);

namespace {

Tensor mask_of_rank_4(const Tensor& mask, const Shape& scores) {
  Shape shape = mask.shape();
  if (mask.rank() < 4) shape.insert(shape.begin(), 4 - mask.rank(), 1);
  if (!std::ranges::equal(shape, scores, [](auto a, auto b) { return a == b || a == 1; })) {
    fail("attention: the mask {} does not broadcast to [batch, heads, queries, keys], which is {}",
         to_string(mask.shape()), to_string(scores));
  }
  return reshape(cast(mask, DType::Bool), shape);
}

}  // namespace

std::int64_t Attention::keep_threshold() const {
  using Draw = std::numeric_limits<std::int32_t>;
  return std::min<std::int64_t>(std::llround((1 - dropout) * 0x1p32) + Draw::min(), Draw::max());
}

void Attention::list(AttrWriter& write) const {
  write("size", Ints{batch, queries, keys, heads, width});
  write("scale", scale);
  write("dropout", dropout);
  write("has_mask", has_mask);
  write("causal", causal);
  write("mask", mask);
  write("gives", kind);
  write("first_sample", first_sample);
  write("dtype", dtype);
  write("stacked", stacked);
}

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options) {
  const auto agree = [](const Tensor& a, const Tensor& b, std::initializer_list<int> axes) {
    return a.rank() == 4 && b.rank() == 4 &&
           std::ranges::all_of(axes, [&](int axis) { return a.dim(axis) == b.dim(axis); });
  };
  if (!agree(query, key, {0, 2, 3}) || !agree(key, value, {0, 1, 2}) || key.dim(3) == 0) {
    fail(
        "attention: expected the query [batch, queries, heads, width], the key [batch, keys, "
        "heads, width] and the value [batch, keys, heads, any width], got {}, {} and {}",
        to_string(query.shape()), to_string(key.shape()), to_string(value.shape()));
  }
  if (!(options.dropout >= 0 && options.dropout < 1))
    fail("attention: dropout must be at least 0 and below 1, got {}", options.dropout);
  const TensorType key_type{{2}, DType::Int32};
  const bool drops = options.dropout > 0;
  if (drops && (!options.random_key.defined() || type_of(options.random_key) != key_type))
    fail("attention: dropout needs a random_key, which is int32[2]; make one with random::key");

  const Tensor mask = mask_of_rank_4(options.mask.defined() ? options.mask : true,
                                     {key.dim(0), key.dim(2), query.dim(1), key.dim(1)});
  const Attention a{query.dim(0),
                    query.dim(1),
                    key.dim(1),
                    key.dim(2),
                    std::max(key.dim(3), value.dim(3)),
                    options.scale.value_or(1 / std::sqrt(static_cast<double>(key.dim(3)))),
                    options.dropout,
                    options.mask.defined(),
                    options.causal,
                    mask.shape()};
  const DType dtype = floating_dtype({query, key, value});
  return invoke_all(kAttention,
                    {cast(query, dtype), cast(key, dtype), cast(value, dtype), mask,
                     drops ? options.random_key : random::key(0)},
                    a)[0];
}

}  // namespace surefit
