// No pass may change what a graph computes. SUREFIT_TEST_GRAPHS sets how many graphs are tried.

#include <rapidcheck.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>
#include <sstream>

#include "compiler/pipeline.h"
#include "engine/random_graph.h"
#include "ir/trace.h"
#include "runtime/plan.h"
#include "support/testing.h"
#include "surefit/ops.h"
#include "surefit/tape.h"
#include "surefit/window_ops.h"

namespace surefit::testing {
namespace {

/// The outputs and then the variables, after each of three calls.
Tensors history(const RandomGraph& graph, const std::function<Tensors(const Tensors&)>& function) {
  Tensors seen;
  for (std::uint32_t call = 0; call < 3; ++call) {
    for (const Tensor& output : function(graph.arguments(call))) seen.push_back(output);
    for (const Variable& variable : graph.variables()) seen.push_back(variable);
  }
  return seen;
}

void require_history(const GraphRecipe& recipe, const CompileOptions& options,
                     const Tensors& expected) {
  const RandomGraph graph(recipe);
  const CompiledFunction compiled = graph.compiled(options);
  const Tensors actual = history(graph, compiled);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    // Rounding errors follow the largest terms, even where those cancel.
    double largest = 1;
    for (const double value : to_doubles(expected[i])) largest = std::max(largest, std::abs(value));
    const auto result = same(actual.at(i), expected[i], 2e-4 * largest);
    if (result) continue;
    const std::size_t per_call = expected.size() / 3;
    std::ostringstream message;
    message << "result " << i % per_call << " of call " << i / per_call << ", with "
            << rc::toString(options.disabled_passes) << " off: " << result.message() << "\n"
            << compiled.explain(graph.arguments(0));
    RC_FAIL(message.str());
  }
}

void check_graphs(Device device, int count, std::uint64_t seed,
                  const std::vector<std::vector<std::string>>& disabled_sets) {
  const auto property = [&] {
    const auto word = rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<std::uint32_t>()));
    const GraphRecipe recipe{*word, *rc::gen::container<std::vector<std::uint32_t>>(word)};
    const RandomGraph eager(recipe);
    const Tensors expected = history(eager, eager);
    for (const auto& disabled : disabled_sets) {
      require_history(recipe, {.device = device, .disabled_passes = disabled}, expected);
    }
  };
  const char* requested = std::getenv("SUREFIT_TEST_GRAPHS");
  rc::detail::TestParams parameters;
  parameters.seed = seed;
  parameters.maxSuccess = requested != nullptr ? std::stoi(requested) : count;
  parameters.maxSize = 40;
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata{}, parameters);
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << report.str();
}

TEST(Passes, TakeTheSumOfAProductOfSingleNumbers) {
  const auto total = [](const Tensors& x) { return Tensors{sum(x[0] * x[1])}; };
  const Tensors factors{ones({1}) * 3, ones({1, 1}) * 5};
  EXPECT_TRUE(close(compile(total, {.device = Device::cpu()})(factors)[0], {15}));
}

using RandomGraphs = DeviceTest;
ON_EACH_DEVICE(RandomGraphs);

TEST_P(RandomGraphs, MatchEagerWithEveryPassOn) {
  check_graphs(device(), device().is_gpu() ? 40 : 400, 1, {{}});
}

TEST_P(RandomGraphs, MatchEagerWithEachPassOff) {
  std::vector<std::vector<std::string>> disabled_sets{{}, pass_names()};
  for (const std::string& name : pass_names()) disabled_sets.push_back({name});
  check_graphs(device(), device().is_gpu() ? 6 : 100, 2, disabled_sets);
}

TEST(SplitSums, AVarianceFarFromZeroKeepsItsDigits) {
  constexpr std::int64_t kRows = 1 << 16;
  const Tensor x = random_floats({kRows, 3}, 1, 999.9, 1000.1);
  const std::vector<double> values = to_doubles(x);
  std::vector<double> expected(3);
  for (int column = 0; column < 3; ++column) {
    double centre = 0;
    for (std::int64_t row = 0; row < kRows; ++row) centre += values[3 * row + column] / kRows;
    for (std::int64_t row = 0; row < kRows; ++row)
      expected[column] += std::pow(values[3 * row + column] - centre, 2) / kRows * 300;
  }
  EXPECT_TRUE(close(variance(x, 0) * 300, expected, 1e-2));
  EXPECT_TRUE(close(variance(x - 1000, 0) * 300, expected, 1e-4));
}

/// The CPU, told to recompute and chain whatever it can.
class Recomputing final : public Target {
 public:
  using Target::uses_library;
  bool uses_library(const GemmSize&) const override { return false; }
  bool recomputes(std::int64_t) const override { return true; }
  bool chains(const GemmSize& size) const override { return size.batch == 1; }
  std::int64_t parts_for(const GemmSize&) const override { return 1; }
  std::int64_t parts_for(const ReductionSize&) const override { return 1; }
};

TEST(Recompute, ChangesNoBit) {
  const Recomputing target;
  for (std::uint32_t seed = 0; seed < 150; ++seed) {
    std::vector<Tensors> histories;
    for (const std::vector<std::string>& off :
         {std::vector<std::string>{"recompute", "chain-rows"}, {}}) {
      const RandomGraph graph(GraphRecipe::from_seed(seed, 40));
      Types types;
      for (const Tensor& argument : graph.arguments(0)) types.push_back(type_of(argument));
      Plan plan(trace(graph, types), Device::cpu(), {.disabled_passes = off}, {.target = &target});
      histories.push_back(history(graph, [&](const Tensors& in) { return plan.run(in); }));
    }
    for (std::size_t i = 0; i < histories[0].size(); ++i)
      ASSERT_TRUE(same(histories[1][i], histories[0][i], 0)) << "seed " << seed;
  }
}

TEST(Recompute, KeepsOneTensorForTheGradientOfAChain) {
  const auto step = [](const Tensors& in) {
    GradientTape tape;
    tape.watch(in[0]);
    const Tensor x = matmul(in[0], in[1]);
    const Tensor y = matmul(0.5 * x * (1 + erf(x * 0.7)) + sin(x), in[1]);
    return Tensors{tape.gradient(sum(square(y)), in[0])};
  };
  const auto stored = [&](const std::vector<std::string>& off) {
    Graph graph = trace(step, {{{64, 32}}, {{32, 32}}});
    return std::ranges::count(run_passes(graph, Recomputing(), {.disabled_passes = off}).slots,
                              Slot::Role::Temporary, &Slot::role);
  };
  // x, the operands of the second and the last product, and y's gradient.
  EXPECT_LE(stored({}), 4);
  EXPECT_GT(stored({"recompute"}), 5);
}

TEST(Recompute, DoesNotRepeatALongChainFromItsStart) {
  const auto instructions = [](int length) {
    const auto step = [&](const Tensors& in) {
      GradientTape tape;
      tape.watch(in[0]);
      Tensor x = in[0];
      for (int i = 0; i < length; ++i) x = tanh(x) * x + 0.5;
      return Tensors{tape.gradient(sum(square(x)), in[0])};
    };
    Graph graph = trace(step, {{{64, 32}}});
    int count = 0;
    for (const Stage& stage : run_passes(graph, Recomputing(), {}).stages) {
      for (const Kernel& kernel : stage) count += kernel.body.size();
    }
    return count;
  };
  EXPECT_LT(instructions(1200), 6 * instructions(300));
}

std::int64_t kernels_reading(const Schedule& schedule, std::int64_t elements) {
  std::int64_t count = 0;
  for (const Stage& stage : schedule.stages) {
    count += std::ranges::count_if(stage, [&](const Kernel& kernel) {
      return std::ranges::any_of(
          kernel.reads(), [&](int slot) { return schedule.slots[slot].type.size() >= elements; });
    });
  }
  return count;
}

TEST(PaddedBuffers, AConvolutionStoresStraightIntoTheNextOnesPadding) {
  const auto step = [](const Tensors& in) {
    const Tensor x = relu(conv(in[0], in[1]));
    return Tensors{x + conv(x, in[1], {.padding = Padding::Same})};
  };
  const auto schedule = [&](const std::vector<std::string>& off) {
    Graph graph = trace(step, {{{2, 12, 12, 4}}, {{3, 3, 4, 4}}});
    return run_passes(graph, Recomputing(), {.disabled_passes = off});
  };
  EXPECT_EQ(kernels_reading(schedule({}), 800), 2);
  EXPECT_EQ(std::ranges::count(schedule({}).slots, Slot::Role::Temporary, &Slot::role), 1);
  EXPECT_EQ(kernels_reading(schedule({"fill-frames"}), 800), 3);
}

/// The points that all of a schedule's loops go through, times their instructions.
std::int64_t work_of(const TensorFunction& step, const Types& arguments,
                     const CompileOptions& options = {}) {
  Graph graph = trace(step, arguments);
  std::int64_t work = 0;
  for (const Stage& stage : run_passes(graph, Recomputing(), options).stages) {
    for (const Kernel& kernel : stage)
      work += kernel.extents[kRow] * kernel.extents[kColumn] * kernel.body.size();
  }
  return work;
}

TEST(JoinPads, TheGradientOfManySlicesCostsFarLessThanTheirNumberTimesTheWhole) {
  const auto step = [](const Tensors& in) {
    GradientTape tape;
    tape.watch(in[0]);
    Tensor state = 0.0F;
    for (const Tensor& part : split(in[0], 64, 1)) state = tanh(state + part);
    return Tensors{tape.gradient(sum(state), in[0])};
  };
  const Types types{{{4, 64, 8}}};
  EXPECT_LT(3 * work_of(step, types), work_of(step, types, {.disabled_passes = {"join-pads"}}));
}

using JoinedPads = DeviceTest;
ON_EACH_DEVICE(JoinedPads);

TEST_P(JoinedPads, AddUpWithGapsOverlapsAndRepeatsOnEitherAxis) {
  constexpr std::int64_t kSize = 12;
  for (std::uint32_t seed = 0; seed < (device().is_gpu() ? 5 : 60); ++seed) {
    std::mt19937 engine(seed);
    Tensors parts;
    std::vector<std::vector<std::pair<std::int64_t, std::int64_t>>> widths;
    std::vector<double> expected(kSize * kSize);
    for (std::uint32_t i = 0; i < 3 + seed % 14; ++i) {
      Shape shape{kSize, kSize};
      Shape start{0, 0};
      for (const int axis : {0, 1}) {
        if (engine() % 5 >= (axis == 0 ? 4U : 2U)) continue;
        shape[axis] = 1 + std::int64_t(engine() % 3);
        start[axis] = std::int64_t(shape[axis] == 3 ? 3 * (engine() % 4) : engine() % 10);
      }
      parts.push_back(random_floats(shape, i));
      widths.push_back(
          {{start[0], kSize - start[0] - shape[0]}, {start[1], kSize - start[1] - shape[1]}});
      const std::vector<double> values = to_doubles(parts.back());
      for (std::int64_t j = 0; j < std::ssize(values); ++j)
        expected[(start[0] + j / shape[1]) * kSize + start[1] + j % shape[1]] += values[j];
    }
    const auto total = [&](const Tensors& in) {
      Tensor all = pad(in[0], widths[0]);
      for (std::size_t i = 1; i < in.size(); ++i) all = all + pad(in[i], widths[i]);
      return Tensors{all};
    };
    EXPECT_TRUE(close(compile(total, {.device = device()})(parts)[0], expected, 1e-5)) << seed;
  }
}

TEST(Recompute, StoresASumOfManyTapsInsteadOfRepeatingIt) {
  const auto step = [](const Tensors& in) {
    const Tensor x = depthwise_conv(in[0], in[1]);
    const Tensor y = x - mean(x, {0, 1, 2});
    return Tensors{y / sqrt(mean(abs(y)))};
  };
  const Types types{{{2, 12, 12, 16}}, {{3, 3, 16, 1}}};
  EXPECT_LE(work_of(step, types),
            work_of(step, types, {.disabled_passes = {"recompute"}}) * 11 / 10);
}

TEST(Recompute, StoresAPoolingInsteadOfReadingItsInputAgain) {
  const auto step = [](const Tensors& in) {
    const Tensor x = cast(max_pool(in[0], {2, 2}), DType::Float32);
    const Tensor y = x - mean(x, {0, 1, 2});
    return Tensors{y / sqrt(mean(abs(y)))};
  };
  const Types types{{{2, 15, 15, 16}, DType::BFloat16}};
  EXPECT_LE(work_of(step, types),
            work_of(step, types, {.disabled_passes = {"recompute"}}) * 11 / 10);
}

TEST(Fusion, AnAxisThatCannotBeDividedUpLeavesTheOthersAlone) {
  // Parts of 15 rows end in the middle of the sequences of 10.
  const auto step = [](const Tensors& in) {
    return Tensors{matmul(in[0], reshape(transpose(in[1], {0, 2, 1, 3}), {4, 15, 32}))};
  };
  Graph graph = trace(step, {{{4, 8, 15}}, {{6, 2, 10, 16}}});
  const Program operand = run_passes(graph, Recomputing(), {}).stages.at(0).at(0).right;
  for (const Term& term : operand[operand.result].index.terms)
    EXPECT_TRUE(term.source == kColumn || (operand[term.source].axes & axis_bit(kColumn)) == 0);
}

TEST(Fusion, ChannelsStayNeighboursUnderAStridedConvolutionsGradient) {
  const auto step = [](const Tensors& in) {
    return Tensors{relu(conv_transpose(in[0], in[1], {.strides = {2}, .padding = Padding::Same}))};
  };
  Graph graph = trace(step, {{{2, 5, 5, 3}}, {{4, 4, 8, 3}}});
  const Program body = run_passes(graph, Recomputing(), {}).stages.back().at(0).body;
  const auto load =
      std::ranges::find(body.instructions, Instruction::Code::Load, &Instruction::code);
  ASSERT_NE(load, body.instructions.end());
  EXPECT_EQ(load->index.linear_stride(kColumn), 1);
}

TEST(Simplify, SquaresCubesAndTheirGradientsAreProducts) {
  const CompiledFunction step = compile([](const Tensors& in) {
    GradientTape tape;
    tape.watch(in[0]);
    const Tensor y = pow(in[0], 2) + pow(in[0], 3);
    return Tensors{y, tape.gradient(sum(y), in[0])};
  });
  const Tensors x{Tensor::from(std::vector<float>{-2, 0, 3})};
  EXPECT_TRUE(close(step(x)[0], {-4, 0, 36}));
  EXPECT_TRUE(close(step(x)[1], {8, 0, 33}));
  const std::string listing = step.explain(x);
  EXPECT_EQ(listing.find("pow", listing.find("schedule:")), std::string::npos) << listing;
}

TEST(Fusion, SumsOfOneTensorReadItOnce) {
  const auto step = [](const Tensors& in) {
    const Tensor x = matmul(in[0], in[1]);
    return Tensors{sum(x, 0), sum(x * x, 0), max(x, 1)};
  };
  Graph graph = trace(step, {{{64, 2}}, {{2, 32}}});
  EXPECT_EQ(kernels_reading(run_passes(graph, Recomputing(), {}), std::int64_t{64} * 32), 2);
}

}  // namespace
}  // namespace surefit::testing
