// The GPU's large-tile GEMM, with what is fused into its operands and its epilogue.

#include <fmt/format.h>

#include <algorithm>

#include "backend/cuda/codegen/generate.h"
#include "compiler/pipeline.h"
#include "engine/reference.h"
#include "ir/trace.h"
#include "runtime/plan.h"
#include "support/cards.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

struct Layer {
  DType dtype;
  std::int64_t rows, inputs, outputs;

  Tensors arguments() const {
    return {random_floats({rows, inputs}, 1), random_floats({inputs, outputs}, 2, -0.2, 0.2),
            random_floats({outputs}, 3, 2, 3), random_floats({outputs, inputs}, 4, -0.2, 0.2)};
  }
};

/// Two matmuls with a batch normalization between them, and all their gradients. They round to
/// `narrow`, and all else is in the dtype of the arguments.
Tensors bottleneck(const Tensors& in, DType narrow) {
  GradientTape tape;
  for (const Tensor& source : in) tape.watch(source);
  const DType wide = in[0].dtype();
  const auto multiply = [&](const Tensor& a, const Tensor& b) {
    return cast(matmul(cast(a, narrow), cast(b, narrow)), wide);
  };
  const Tensor z = multiply(in[0], in[1]) + in[2];
  const Tensor spread = variance(z, 0, true);
  const Tensor y = multiply(tanh((z - mean(z, 0, true)) * rsqrt(spread + 1e-3) * in[2]), in[3]);
  Tensors all = tape.gradient(sum(sin(y + in[0])), in);
  all.insert(all.end(), {y, spread, max(y, 0)});
  return all;
}

void expect_right(const Layer& layer, bool tf32) {
  SCOPED_TRACE(fmt::format(
      "{} by {}", to_string(TensorType{{layer.rows, layer.inputs}, layer.dtype}), layer.outputs));
  const Tensors in = layer.arguments();
  Tensors exact;
  for (const Tensor& each : in) exact.push_back(cast(each, DType::Float64));
  const Tensors expected = compile([](const Tensors& x) { return bottleneck(x, DType::Float64); },
                                   {.device = Device::cpu()})(exact);
  Types types;
  for (const Tensor& each : in) types.push_back(type_of(each));
  const Graph graph = trace([&](const Tensors& x) { return bottleneck(x, layer.dtype); }, types);
  const auto run = [&](Tier tier) {
    return Plan(graph, Device::gpu(), {.tf32 = tf32}, {.tier = tier}).run(in);
  };
  const Tensors found = run(Tier::Specialized);
  const Tensors generic = run(Tier::Generic);
  const double allowed = layer.dtype == DType::BFloat16          ? 3e-2
                         : layer.dtype == DType::Float16 || tf32 ? 4e-3
                                                                 : 5e-4;
  for (std::size_t i = 0; i < found.size(); ++i) {
    EXPECT_LT(reference::relative_error(found[i], cast(expected[i], DType::Float32)), allowed) << i;
    EXPECT_TRUE(same(generic[i], found[i], 0)) << i;
  }
}

class LargeTiles : public ::testing::TestWithParam<Layer> {};
INSTANTIATE_TEST_SUITE_P(Of, LargeTiles,
                         ::testing::Values(Layer{DType::BFloat16, 12'544, 24, 144},
                                           Layer{DType::Float16, 6'400, 200, 72},
                                           Layer{DType::Float32, 25'600, 16, 96},
                                           Layer{DType::Float32, 7'770, 50, 107},
                                           Layer{DType::Float16, 20'011, 33, 30}),
                         [](const auto& each) { return fmt::format("{}_rows", each.param.rows); });

TEST_P(LargeTiles, GpuMatchesFloat64) {
  SKIP_WITHOUT_GPU();
  if (!can_multiply(Device::gpu(), GetParam().dtype)) GTEST_SKIP() << "the card has no bfloat16";
  expect_right(GetParam(), true);
  if (GetParam().dtype == DType::Float32) expect_right(GetParam(), false);
}

TEST(LargeTileChoice, LeavesWindowsAndLongNarrowProductsInFloat32ToTheSmallTiles) {
  const cuda::CudaTarget target(90, 132);
  for (const bool is_half : {false, true}) {
    EXPECT_EQ(target.uses_large_tiles({1, 100'000, 24, 216, true, is_half}), is_half);
    EXPECT_EQ(target.uses_large_tiles({1, 700, 24, 9'000, false, is_half}), is_half);
    EXPECT_TRUE(target.uses_large_tiles({1, 100'000, 24, 96, false, is_half}));
  }
}

TEST(LargeTileFusion, StatisticsAndTheirGradientsAreSummedInEpilogues) {
  Types types;
  for (const Tensor& each : Layer{DType::BFloat16, 25'088, 32, 128}.arguments())
    types.push_back(type_of(each));
  Graph graph = trace([](const Tensors& x) { return bottleneck(x, DType::BFloat16); }, types);
  const Schedule schedule = run_passes(graph, cuda::CudaTarget(90, 132), {});
  std::int64_t in_epilogues = 0;
  for (const Stage& stage : schedule.stages) {
    in_epilogues += std::ranges::count_if(
        stage, [](const Kernel& each) { return each.kind == Kernel::Kind::Gemm && each.reduces; });
  }
  EXPECT_EQ(in_epilogues, 3) << to_string(schedule);
}

}  // namespace
}  // namespace surefit::testing
