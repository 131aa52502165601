// Rows of the table for attention.

#include <algorithm>
#include <cmath>

#include "engine/op_cases.h"
#include "surefit/attention.h"
#include "surefit/random.h"

namespace surefit::testing {
namespace {

struct Heads {
  std::int64_t batch, queries, keys, heads, width, value_width;
  Shape mask{};
  bool causal = false;
  double dropout = 0;
  std::optional<double> scale{};
};

constexpr std::uint32_t kDropoutSeed = 77;

double kept_share(const Heads& h, const reference::Index& at, std::int64_t key) {
  const std::int64_t four = ((at[0] * h.heads + at[2]) * h.queries + at[1]) * ((h.keys + 3) / 4);
  const auto draws =
      reference::philox({static_cast<std::uint32_t>(four + key / 4), 0, 0, 0}, {kDropoutSeed, 0});
  const double fraction = static_cast<std::int32_t>(draws[key % 4]) * 0x1p-32 + 0.5;
  return fraction < 1 - h.dropout ? 1 / (1 - h.dropout) : 0;
}

/// The weights of the query at [sample, time, head].
reference::Values weights_of(const Heads& h, const reference::Arrays& in,
                             const reference::Index& at) {
  reference::Values weights(h.keys);
  for (std::int64_t key = 0; key < h.keys; ++key) {
    for (std::int64_t i = 0; i < h.width; ++i)
      weights[key] += in[0].at({at[0], at[1], at[2], i}) * in[1].at({at[0], key, at[2], i});
    weights[key] *= h.scale.value_or(1 / std::sqrt(h.width));
    if ((h.causal && key > at[1]) || (!h.mask.empty() && in[3].at({at[0], at[2], at[1], key}) == 0))
      weights[key] = -1e300;
  }
  const double largest = std::ranges::max(weights);
  double total = 0;
  for (double& weight : weights) total += weight = std::exp(weight - largest);
  for (std::int64_t key = 0; key < h.keys; ++key) weights[key] *= kept_share(h, at, key) / total;
  return weights;
}

OpCase attention_case(const Heads& h) {
  std::vector<Input> inputs{{{h.batch, h.queries, h.heads, h.width}},
                            {{h.batch, h.keys, h.heads, h.width}},
                            {{h.batch, h.keys, h.heads, h.value_width}}};
  if (!h.mask.empty()) inputs.push_back(any_values(h.mask, DType::Bool));
  return {.name = std::string(h.causal ? "causal " : "") + (h.dropout > 0 ? "dropped " : "") +
                  "attention",
          .inputs = inputs,
          .run =
              [h](const Tensors& in) {
                return attention(in[0], in[1], in[2],
                                 {h.mask.empty() ? Tensor() : in[3], h.causal, h.scale, h.dropout,
                                  random::key(kDropoutSeed)});
              },
          .expected =
              [h](const reference::Arrays& in) {
                reference::Values weights;
                return reference::generate(
                    {h.batch, h.queries, h.heads, h.value_width}, [&](const reference::Index& at) {
                      if (at[3] == 0) weights = weights_of(h, in, at);
                      double sum = 0;
                      for (std::int64_t key = 0; key < h.keys; ++key)
                        sum += weights[key] * in[2].at({at[0], key, at[2], at[3]});
                      return sum;
                    });
              }};
}

}  // namespace

OpCases attention_cases() {
  OpCases cases;
  // Random masks over few keys leave some queries with none. Over 128 rows take several blocks.
  for (const Heads& h : std::vector<Heads>{
           {2, 5, 7, 3, 4, 6},
           {2, 6, 3, 2, 16, 16, {2, 2, 6, 3}, true},
           {2, 9, 21, 2, 20, 3, {2, 1, 1, 21}, false, 0.25},
           {1, 35, 35, 1, 8, 8, {}, true, 0.5, 0.2},
           {1, 131, 6, 1, 2, 2, {6}, false, 0.1},
           {1, 3, 137, 2, 2, 2, {}, false, 0.1},
           {1, 1, 1, 1, 1, 1},
           {0, 3, 3, 2, 4, 4},
       }) {
    cases.push_back(attention_case(h));
  }
  return cases;
}

}  // namespace surefit::testing
