// Wide recurrent layers as one cooperative launch, against the CPU, whose kernels the table of
// operations compares with float64.

#include <algorithm>
#include <cmath>

#include "backend/cuda/codegen/spread_tiling.h"
#include "compiler/pipeline.h"
#include "engine/reference.h"
#include "fused/recurrent_kernels.h"
#include "ir/trace.h"
#include "ops/layout.h"
#include "support/cards.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

using enum Cell;
using enum DType;

std::int64_t count_cooperative(Graph graph, const cuda::CudaTarget& card, bool tf32) {
  return std::ranges::count_if(cuda::generate(run_passes(graph, card, {.tf32 = tf32}), card),
                               [](const auto& launch) { return launch.workspace_bytes > 0; });
}

struct WideLayer {
  Cell cell;
  std::int64_t batch, steps, units;
  DType dtype = Float32;
  CellActivation activation = CellActivation::Tanh;
  bool returns_sequence = true;

  std::int64_t width() const { return units * (cell == Lstm ? 4 : cell == Gru ? 3 : 1); }

  /// The projected inputs, the kernel, the bias, h and c; then the mask, the dropout, and a weight
  /// for each sample's loss.
  Tensors arguments() const {
    const double most = 1.5 / std::sqrt(static_cast<double>(units));
    return {random_floats({batch, steps, width()}, 1),
            random_floats({units, width()}, 2, -most, most),
            random_floats({width()}, 3),
            random_floats({batch, units}, 4),
            random_floats({batch, units}, 5),
            random_floats({batch, steps}, 6, 0, 1) < 0.8,
            where(random_floats({batch, units}, 7, 0, 1) < 0.8, 1.25, 0.0),
            ones({batch, 1})};
  }

  /// The sequence, and the gradients of the first four arguments.
  Tensors operator()(const Tensors& x) const {
    GradientTape tape;
    const Tensors sources(x.begin(), x.begin() + 4);
    for (const Tensor& source : sources) tape.watch(source);
    const RecurrenceResult result =
        run_recurrence({.cell = cell,
                        .activation = activation,
                        .projected = cast(x[0], dtype),
                        .kernel = cast(x[1], dtype),
                        .bias = x[2],
                        .states = cell == Lstm ? Tensors{x[3], x[4]} : Tensors{x[3]},
                        .mask = x[5],
                        .dropout = x[6]});
    const Tensor sequence = cast(result.sequence, Float32);
    Tensor losses = cast(result.states.back(), Float32) * x[4];
    if (returns_sequence) losses = losses + sum(sequence, 1) * x[4];
    Tensors all = tape.gradient(sum(losses * x[7]), sources);
    all.insert(all.begin(), sequence);
    return all;
  }

  std::int64_t cooperative_launches(const cuda::CudaTarget& card, bool tf32 = true) const {
    return count_cooperative(trace(*this, types_of(arguments())), card, tf32);
  }
};

CompiledFunction on_gpu(const WideLayer& layer) {
  return compile(layer, {.device = Device::gpu(), .tf32 = true});
}

TEST(PersistentRecurrence, TakesWhatFitsAndHandsOverTheRest) {
  const cuda::CudaTarget large(90, 132), small(86, 28);
  const WideLayer layer{Lstm, 32, 5, 400};
  EXPECT_EQ(layer.cooperative_launches(large), 2);
  EXPECT_EQ(layer.cooperative_launches(small), 2);
  EXPECT_EQ(layer.cooperative_launches(large, false), 0);
  EXPECT_EQ(layer.cooperative_launches({75, 68}), 0);
  EXPECT_EQ(layer.cooperative_launches({90, 132, false}), 0);
  EXPECT_EQ((WideLayer{Lstm, 32, 5, 800}.cooperative_launches(small)), 0);
  EXPECT_EQ((WideLayer{Lstm, 32, 5, 800, BFloat16}.cooperative_launches(small)), 0);
  EXPECT_EQ((WideLayer{Lstm, 32, 5, 400, BFloat16}.cooperative_launches(small, false)), 2);
}

TEST(PersistentRecurrence, ALayerThatIsWidenedStillGetsTheLayoutOfTimeSteps) {
  const WideLayer layer{Gru, 4, 3, 300, BFloat16};
  Graph graph = trace(layer, types_of(layer.arguments()));
  int found = 0;
  const Schedule schedule = run_passes(graph, cuda::CudaTarget(75, 68), {});
  for (const Stage& stage : schedule.stages) {
    for (const Kernel& kernel : stage) {
      if (!is_recurrence(kernel.op)) continue;
      EXPECT_TRUE(kernel.attrs.as<RecurrenceSize>().kernel_is_swapped && !kernel.op->takes_narrow);
      ++found;
    }
  }
  EXPECT_EQ(found, 2);
}

TEST(PersistentRecurrence, BothDirectionsShareALaunchIfBothFit) {
  for (const auto& [units, launches] : {std::pair{256, 1}, {480, 2}}) {
    const Sequential model{surefit::Input({3, 2}), Bidirectional(LSTM(units))};
    const auto call = [&](const Tensors& in) { return Tensors{model(in[0])}; };
    EXPECT_EQ(count_cooperative(trace(call, {{{16, 3, 2}}}), {86, 36}, true), launches);
  }
}

TEST(PersistentRecurrence, EveryTilingIsResidentAtOnceWhateverTheBatch) {
  for (const cuda::CudaTarget& card : {cuda::CudaTarget(90, 132), {89, 128}, {86, 28}, {80, 14}}) {
    for (std::int64_t units = 129; units < 2200; units += 97) {
      for (const auto& [inputs, results] : {std::pair{1, 1}, {1, 3}, {3, 1}, {1, 4}, {4, 1}}) {
        const bool fits = cuda::choose_spread_tiling({1, units, inputs, results}, card).has_value();
        for (const std::int64_t batch : {17, 500, 100000}) {
          const auto tiling = cuda::choose_spread_tiling({batch, units, inputs, results}, card);
          ASSERT_EQ(tiling.has_value(), fits);
          if (!fits) continue;
          EXPECT_LE(tiling.value().blocks(), card.multiprocessors());
          EXPECT_LE(tiling.value().shared_bytes(), card.most_shared_bytes());
        }
      }
    }
  }
}

using PersistentLayers = ::testing::TestWithParam<WideLayer>;
INSTANTIATE_TEST_SUITE_P(
    Of, PersistentLayers,
    ::testing::Values(WideLayer{Lstm, 5, 6, 160}, WideLayer{Lstm, 530, 2, 203},
                      WideLayer{Gru, 37, 3, 262, Float32, CellActivation::Relu, false},
                      WideLayer{Simple, 1200, 2, 260}, WideLayer{Lstm, 1500, 1, 152, BFloat16},
                      WideLayer{Gru, 19, 3, 257, Float16},
                      WideLayer{Simple, 70, 3, 270, BFloat16}));

TEST_P(PersistentLayers, GpuMatchesCpuAndRepeats) {
  SKIP_WITHOUT_GPU();
  const WideLayer layer = GetParam();
  if (!can_multiply(Device::gpu(), layer.dtype)) GTEST_SKIP() << "the card has no bfloat16";
  const Tensors in = layer.arguments();
  const Tensors expected = layer(in);
  const CompiledFunction compiled = on_gpu(layer);
  const Tensors found = compiled(in);
  const double tolerance = layer.dtype == BFloat16 ? 1e-2 : 3e-3;
  for (std::size_t i = 0; i < found.size(); ++i)
    EXPECT_LT(reference::relative_error(found[i], expected[i]), tolerance) << i;
  const Tensors again = compiled(in);  // It is a CUDA graph now.
  for (std::size_t i = 0; i < found.size(); ++i) EXPECT_TRUE(same(again[i], found[i], 0)) << i;
}

// Float16 alone would hold neither these states nor these gradients.
TEST(PersistentRecurrence, GpuKeepsTheRangeOfFloat32ForEachSample) {
  SKIP_WITHOUT_GPU();
  const WideLayer layer{Simple, 6, 3, 264, Float32, CellActivation::Linear};
  const Tensor sizes = pow(10.0, cast(reshape(arange(6), {6, 1}), Float32) * 9 - 25);
  Tensors in = layer.arguments();
  in[0] = in[0] * expand_dims(sizes, 1);
  in[2] = zeros_like(in[2]);
  in[3] = in[3] * sizes * where(arange(layer.units) < 8, 300.0, 1.0);
  in[5] = ones_like(in[5]);
  in[7] = 1e-3 / sizes;
  const CompiledFunction compiled = on_gpu(layer);
  const Tensors expected = layer(in);
  // The last sample's NaN must reach its own results, and no other's.
  in[3] = where(reshape(arange(6 * layer.units), in[3].shape()) >= 6 * layer.units - 1,
                std::nan(""), in[3]);
  const Tensors found = compiled(in);
  for (const int result : {0, 1, 4}) {
    for (int sample = 0; sample < 5; ++sample) {
      EXPECT_LT(reference::relative_error(narrow(found[result], 0, sample, 1),
                                          narrow(expected[result], 0, sample, 1)),
                2e-3)
          << result << ", " << sample;
    }
  }
  EXPECT_TRUE(
      std::isnan(narrow(narrow(narrow(found[0], 0, 5, 1), 1, 0, 1), 2, 0, 1).item<float>()));
}

}  // namespace
}  // namespace surefit::testing
