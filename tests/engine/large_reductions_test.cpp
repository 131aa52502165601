// Reductions that are too large for a card's caches, against float64.

#include <limits>

#include "backend/cuda/codegen/generate.h"
#include "core/dtypes.h"
#include "core/tensor_impl.h"
#include "engine/reference.h"
#include "ir/trace.h"
#include "runtime/plan.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

using LargeReductions = DeviceTest;
ON_EACH_DEVICE(LargeReductions);

TEST_P(LargeReductions, AVarianceSurvivesALargeMeanAndAnOutlierInFront) {
  constexpr std::int64_t kSamples = 64, kPlaces = 2080, kChannels = 64;
  const Tensor is_first = reshape(equal(arange(kPlaces), 0), {1, -1, 1});
  const Tensor is_odd = equal(mod(arange(kChannels), 2), 1);
  const Tensor x = random::normal(random::key(1), {kSamples, kPlaces, kChannels}) + 1000 +
                   300 * cast(logical_and(is_first, is_odd), DType::Float32);
  const auto moments = [](const Tensors& in) {
    return Tensors{mean(in[0], {0, 1}), variance(in[0], {0, 1})};
  };
  const cuda::CudaTarget card(90, 132);
  const Graph graph = trace(moments, {{x.shape()}});
  const Tensors found = Plan(graph, device(), {}, {.target = &card}).run({x});
  const Tensors expected = moments({cast(x, DType::Float64)});
  for (std::size_t i = 0; i < found.size(); ++i) {
    const Tensor share = cast(transfer(found[i], Device::cpu()), DType::Float64) / expected[i];
    EXPECT_TRUE(same(cast(share, DType::Float32), ones({kChannels}), 1e-4)) << i;
  }
}

TEST_P(LargeReductions, AGeluAndItsSumsAreRightInBothTiers) {
  const Tensor x = 3 * random::normal(random::key(2), {33333, 128});
  const auto gelu_and_sums = [](const Tensors& in) {
    const Tensor y = 0.5 * in[0] * (1 + erf(in[0] * 0.7071067811865476));
    return Tensors{y, mean(y, 0)};
  };
  const Graph graph = trace(gelu_and_sums, {{x.shape()}});
  const Tensors found = Plan(graph, device(), {}, {.tier = Tier::Specialized}).run({x});
  const Tensors generic = Plan(graph, device(), {}, {.tier = Tier::Generic}).run({x});
  const Tensors expected = gelu_and_sums({cast(x, DType::Float64)});
  for (std::size_t i = 0; i < found.size(); ++i) {
    EXPECT_TRUE(same(found[i], cast(expected[i], DType::Float32), 2e-6)) << i;
    EXPECT_TRUE(same(generic[i], found[i], 0)) << i;
  }
}

/// Compares both tiers with `function` in float64, where 16-bit inputs have been rounded already.
void expect_right(const TensorFunction& function, const Tensors& in, Device device,
                  double tolerance) {
  Types types;
  Tensors exact;
  for (const Tensor& each : in) {
    types.push_back(type_of(each));
    exact.push_back(is_floating(each.dtype()) ? cast(each, DType::Float64) : each);
  }
  SCOPED_TRACE(to_string(types[0]));
  const Graph graph = trace(function, types);
  const Tensors found = Plan(graph, device, {}, {.tier = Tier::Specialized}).run(in);
  const Tensors generic = Plan(graph, device, {}, {.tier = Tier::Generic}).run(in);
  const Tensors expected = function(exact);
  for (std::size_t i = 0; i < found.size(); ++i) {
    EXPECT_LT(reference::relative_error(cast(found[i], DType::Float32),
                                        cast(expected[i], DType::Float32)),
              is_half(found[i].dtype()) ? 3e-3 : tolerance)
        << i;
    EXPECT_TRUE(same(generic[i], found[i], 0)) << i;
  }
}

Tensor widened(const Tensor& x) { return cast(x, held_as(x.dtype())); }

TEST_P(LargeReductions, ALossOfSparseLabelsIsRightOverLongRows) {
  const auto loss = [](const Tensors& in) {
    GradientTape tape;
    tape.watch(in[0]);
    const Tensor chosen = equal(expand_dims(in[1], 1), arange(in[0].dim(1)));
    const Tensor losses = -sum(where(chosen, log_softmax(widened(in[0]), 1), 0), 1);
    return Tensors{losses, tape.gradient(sum(losses), in[0]), argmax(in[0], 1)};
  };
  for (const auto& [dtype, classes] :
       {std::pair{DType::BFloat16, 20'000}, {DType::Float16, 30'522}, {DType::Float32, 17'001}}) {
    // The first class and the last one occur, and so do labels that name none.
    const Tensor labels = minimum(arange(64) * 600 - 600, classes - mod(arange(64), 2));
    expect_right(loss, {cast(4 * random::normal(random::key(3), {64, classes}), dtype), labels},
                 device(), 1e-6);
  }
}

TEST_P(LargeReductions, NormalizationsAndTheirGradientsAreRightAlongEitherAxis) {
  for (const auto& [dtype, rows, columns, axis] : {std::tuple{DType::BFloat16, 11'001, 96, 1},
                                                   {DType::Float16, 2731, 392, 1},
                                                   {DType::Float32, 10'300, 102, 1},
                                                   {DType::BFloat16, 45'056, 24, 0},
                                                   {DType::Float32, 1009, 1044, 0}}) {
    const auto normalize = [along = axis](const Tensors& in) {
      GradientTape tape;
      tape.watch(in[0]);
      tape.watch(in[1]);
      const Tensor x = widened(in[0]);
      const Tensor z = (x - mean(x, along, true)) * rsqrt(variance(x, along, true) + 1e-3) * in[1];
      const Tensor y = z * sigmoid(z);
      Tensors all = tape.gradient(sum(y * widened(in[2])), {in[0], in[1]});
      all.push_back(cast(y, in[0].dtype()));
      return all;
    };
    const Shape shape{rows, columns};
    expect_right(normalize,
                 {cast(random::normal(random::key(4), shape) + 1, dtype),
                  random::normal(random::key(5), {columns}),
                  cast(random::normal(random::key(6), shape), dtype)},
                 device(), 1e-5);
  }
}

TEST_P(LargeReductions, ASigmoidAndASoftmaxKeepTheirDigitsFarFromZero) {
  const Tensor x = (cast(arange(1601), DType::Float32) - 800) / 10;
  const auto both = [](const Tensors& in) { return Tensors{sigmoid(in[0]), softmax(in[0] / 2)}; };
  const auto compiled = compile(both, {.device = device()});
  const Tensors found = compiled({x});
  const Tensors expected = both({cast(x, DType::Float64)});
  for (std::size_t i = 0; i < found.size(); ++i) {
    const Tensor share = cast(transfer(found[i], Device::cpu()), DType::Float64) / expected[i];
    EXPECT_TRUE(same(cast(share, DType::Float32), ones(x.shape()), 1e-5)) << i;
  }
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Tensor far = stack({Tensor(-kInfinity), -1e30F, -200.0F, 0.0F, 200.0F, kInfinity}, 0);
  EXPECT_TRUE(same(compiled({far})[0], stack({Tensor(0.0F), 0.0F, 0.0F, 0.5F, 1.0F, 1.0F}, 0), 0));
}

}  // namespace
}  // namespace surefit::testing
