// Chains of samples change no bit, however they are cut.

#include <algorithm>
#include <numeric>

#include "backend/cpu/cpu_target.h"
#include "compiler/schedule/chain_samples.h"
#include "engine/random_graph.h"
#include "ir/trace.h"
#include "runtime/plan.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

/// The CPU, told to chain whatever it can, in so many pieces.
class EagerToChain final : public Target, public ChainTarget {
 public:
  explicit EagerToChain(std::int64_t pieces) : pieces_(pieces) {}

  bool uses_library(const GemmSize&) const override { return false; }
  bool uses_library(const OpDef& op, const Attrs& attrs, DType dtype) const override {
    return cpu_.uses_library(op, attrs, dtype);
  }
  bool uses_winograd(const Convolution& c, bool is_bfloat16) const override {
    return cpu_.uses_winograd(c, is_bfloat16);
  }
  std::int64_t parts_for(const GemmSize& size) const override { return cpu_.parts_for(size); }
  std::int64_t parts_for(const ReductionSize& size) const override { return cpu_.parts_for(size); }
  const ChainTarget* chain_target() const override { return this; }

  ChainFit fit_of(const Kernel& kernel) const override {
    ChainFit fit = cpu_.chain_target()->fit_of(kernel);
    fit.most_pieces = pieces_;
    return fit;
  }
  std::int64_t threads() const override { return 1; }
  std::int64_t tasks_for(double /*cycles*/) const override { return pieces_; }

 private:
  const Target& cpu_ = cpu::cpu_target();
  std::int64_t pieces_;
};

template <class Function>
Graph traced_for(const Function& function, const Tensors& arguments) {
  Types types;
  for (const Tensor& argument : arguments) types.push_back(type_of(argument));
  return trace(function, types);
}

std::int64_t count_locals(const Plan& plan) {
  return std::ranges::count(plan.schedule().slots, surefit::Slot::Role::Local,
                            &surefit::Slot::role);
}

std::size_t planned_bytes(const Plan& plan) {
  const std::vector<std::size_t>& blocks = plan.schedule().blocks;
  return std::accumulate(blocks.begin(), blocks.end(), std::size_t{0});
}

TEST(SampleChains, ChangeNoBitOfRandomGraphs) {
  std::int64_t locals = 0;
  for (std::uint32_t seed = 0; seed < 200; ++seed) {
    const EagerToChain target(2 + seed % 5);
    std::array<Tensors, 2> seen;
    for (const bool chains : {false, true}) {
      const RandomGraph graph(GraphRecipe::from_seed(seed, 40));
      CompileOptions options;
      if (!chains) options.disabled_passes = {"chain-rows"};
      Plan plan(traced_for(graph, graph.arguments(0)), Device::cpu(), options, {.target = &target});
      locals += count_locals(plan);
      for (std::uint32_t call = 0; call < 3; ++call) {
        std::ranges::copy(plan.run(graph.arguments(call)), std::back_inserter(seen[chains]));
        seen[chains].insert(seen[chains].end(), graph.variables().begin(), graph.variables().end());
      }
    }
    for (std::size_t i = 0; i < seen[0].size(); ++i)
      ASSERT_TRUE(same(seen[1][i], seen[0][i], 0)) << "seed " << seed;
  }
  EXPECT_GT(locals, 20);
}

/// Padding, three kinds of convolution, a residual, pooling and attention. With `normalizes`, the
/// samples meet in the middle.
Tensor small_network(const Tensors& in, bool normalizes) {
  const Tensor stem = relu(conv(in[0], in[1], {.padding = Padding::Same}));
  Tensor x = conv(stem, in[2], {.padding = Padding::Same});
  if (normalizes) x = (x - mean(x, {0, 1, 2}, true)) / sqrt(variance(x, {0, 1, 2}, true) + 1e-3);
  x = pad(max_pool(relu(x) + stem, {2, 2}), {{0, 0}, {0, 1}, {0, 1}, {0, 0}});
  x = tanh(conv(depthwise_conv(x, in[3], {.strides = {2, 2}}), in[4]));
  x = reshape(x, {x.dim(0), -1, 2, 8});
  return mean(attention(x, x, x), 1);
}

Tensors inputs_of_small_network(std::int64_t batch, DType dtype) {
  Tensors in;
  for (const Shape& shape :
       {Shape{batch, 24, 24, 3}, {3, 3, 3, 24}, {3, 3, 24, 24}, {3, 3, 24, 1}, {1, 1, 24, 16}})
    in.push_back(cast(random_floats(shape, in.size() + 1) * 0.3, dtype));
  return in;
}

TEST(SampleChains, ChangeNoBitOfANetworksGradients) {
  const auto gradients = [](const Tensors& in) {
    GradientTape tape;
    for (const Tensor& x : in) tape.watch(x);
    return tape.gradient(sum(square(small_network(in, true))), in);
  };
  for (const auto& [batch, dtype] :
       {std::pair{16, DType::Float32}, {15, DType::Float32}, {12, DType::BFloat16}}) {
    const Tensors in = inputs_of_small_network(batch, dtype);
    const Graph graph = traced_for(gradients, in);
    const EagerToChain any(2);
    const Tensors expected =
        Plan(graph, Device::cpu(), {.disabled_passes = {"chain-rows"}}, {.target = &any}).run(in);
    for (const std::int64_t pieces : {2, 3, 7, 16}) {
      const EagerToChain target(pieces);
      Plan plan(graph, Device::cpu(), {}, {.target = &target});
      EXPECT_GT(count_locals(plan), 0);
      const Tensors found = plan.run(in);
      for (std::size_t i = 0; i < found.size(); ++i)
        EXPECT_TRUE(same(found[i], expected[i], 0)) << batch << ", " << pieces << ", " << i;
    }
  }
}

TEST(SampleChains, KeepOnlyAPieceOfAPredictionsActivations) {
  const Tensors in = inputs_of_small_network(64, DType::Float32);
  const Graph graph =
      traced_for([](const Tensors& x) { return Tensors{small_network(x, false)}; }, in);
  const EagerToChain target(64);
  const Plan chained(graph, Device::cpu(), {}, {.target = &target});
  const Plan staged(graph, Device::cpu(), {.disabled_passes = {"chain-rows"}}, {.target = &target});
  EXPECT_LT(planned_bytes(chained), planned_bytes(staged) / 4);
}

}  // namespace
}  // namespace surefit::testing
