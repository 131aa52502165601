// Generic kernels serve many sizes, and give the very bits of specialized ones.

#include <fmt/format.h>

#include <random>
#include <set>

#include "backend/cuda/codegen/generate.h"
#include "compiler/pipeline.h"
#include "engine/op_cases.h"
#include "ir/trace.h"
#include "runtime/plan.h"
#include "runtime/plan_cache.h"
#include "runtime/shape_watch.h"
#include "support/cards.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

Graph trace_on(const TensorFunction& function, const Tensors& arguments) {
  Types types;
  for (const Tensor& argument : arguments) types.push_back(type_of(argument));
  return trace(function, types);
}

/// The outputs and the gradients of the weights.
TensorFunction with_gradients(const Sequential& model) {
  return [model](const Tensors& in) {
    GradientTape tape;
    const Tensor y = model(in[0], {.training = true});
    Tensors results = tape.gradient(mean(square(y)), model.trainable_weights());
    results.push_back(y);
    return results;
  };
}

Sequential sentence_model() {
  return {
      surefit::Input({kAnySize}), Embedding(50, 16),        LSTM(12, {.return_sequences = true}),
      LayerNormalization(),       GlobalAveragePooling1D(), Dense(3)};
}

Tensor sentences(std::int64_t rows, std::int64_t length) {
  return cast(random_floats({rows, length}, 1, 0, 49), DType::Int32);
}

void expect_same_bits(const TensorFunction& function, const Tensors& arguments, bool tf32,
                      const std::function<std::string(std::size_t)>& name_of_result) {
  const Graph graph = trace_on(function, arguments);
  Plan specialized(graph, Device::gpu(), {.tf32 = tf32}, {.tier = Tier::Specialized});
  Plan generic(graph, Device::gpu(), {.tf32 = tf32}, {.tier = Tier::Generic});
  const Tensors expected = specialized.run(arguments);
  const Tensors actual = generic.run(arguments);
  for (std::size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(same(actual[i], expected[i], 0)) << name_of_result(i);
}

using TiersOnGpu = ::testing::TestWithParam<OpFamily>;
INSTANTIATE_TEST_SUITE_P(Of, TiersOnGpu, ::testing::ValuesIn(op_families()),
                         [](const auto& row) { return std::string(row.param.name); });

TEST_P(TiersOnGpu, GiveTheSameBits) {
  SKIP_WITHOUT_GPU();
  OpCases rows = GetParam().cases();
  std::erase_if(rows, [](const OpCase& row) {
    return !can_run(
        Device::gpu(), [&](const Tensors& x) { return row.value_and_gradients(x); },
        row.arguments(1));
  });
  Tensors arguments;
  for (const OpCase& row : rows) std::ranges::copy(row.arguments(1), std::back_inserter(arguments));
  std::vector<std::string> labels;
  const auto all_rows = [&](const Tensors& all) {
    Tensors results;
    auto next = all.begin();
    for (const OpCase& row : rows) {
      const auto first = std::exchange(next, next + std::ssize(row.inputs));
      std::ranges::copy(row.value_and_gradients({first, next}), std::back_inserter(results));
      labels.resize(results.size(), row.label());
    }
    return results;
  };
  expect_same_bits(all_rows, arguments, false, [&](std::size_t i) { return labels[i]; });
}

TEST(Tiers, GiveTheSameBitsForModelsOfManySizesOnAGpu) {
  SKIP_WITHOUT_GPU();
  const Sequential text = sentence_model();
  const Sequential image{surefit::Input({kAnySize, kAnySize, 3}),
                         Conv2D(8, 3, "relu"),
                         MaxPooling2D(),
                         Conv2D(20, 3, "gelu"),
                         LayerNormalization(),
                         GlobalAveragePooling2D(),
                         Dense(130, "softmax")};
  const auto attend = [](const Tensors& in) {
    GradientTape tape;
    tape.watch(in[0]);
    const Tensor y = attention(in[0], in[0] * 2, in[0] + 1);
    return Tensors{y, tape.gradient(sum(square(y)), in[0])};
  };
  std::mt19937 draw(1);
  for (int trial = 0; trial < 4; ++trial) {
    const std::int64_t rows = 1 + static_cast<std::int64_t>(draw() % (trial < 2 ? 8 : 70));
    const std::int64_t length = 9 + static_cast<std::int64_t>(draw() % (10 << trial));
    const auto name = [&](std::size_t result) {
      return fmt::format("result {} of {} rows of length {}", result, rows, length);
    };
    const bool tf32 = trial % 2 == 1;
    expect_same_bits(with_gradients(text), {sentences(rows, length)}, tf32, name);
    expect_same_bits(with_gradients(image), {random_floats({rows, length, 11, 3}, 2)}, tf32, name);
    expect_same_bits(attend, {random_floats({2, length, 2, 16}, 3)}, tf32, name);
  }
}

TEST(Tiers, GiveTheSameBitsForAWideRecurrenceOnAGpu) {
  SKIP_WITHOUT_GPU();
  const Sequential model{surefit::Input({kAnySize, 3}), Bidirectional(LSTM(150))};
  expect_same_bits(with_gradients(model), {random_floats({21, 3, 3}, 1)}, true,
                   [](std::size_t i) { return std::to_string(i); });
}

TEST(Tiers, APlanSpecializesOnceThatPaysOnAGpu) {
  SKIP_WITHOUT_GPU();
  const Tensor x = random_floats({7, 5}, 1);
  const auto function = [](const Tensors& in) { return Tensors{softmax(in[0])}; };
  Plan plan(trace_on(function, {x}), Device::gpu(), {}, {.tier = Tier::Generic});
  const Tensor before = plan.run({x})[0];
  plan.mark_verified();
  plan.prepare_for(10);
  EXPECT_TRUE(plan.schedule().is_generic && plan.is_verified());
  plan.prepare_for(10'000'000);
  EXPECT_FALSE(plan.schedule().is_generic || plan.is_verified());
  EXPECT_TRUE(same(plan.run({x})[0], before, 0));
}

TEST(Tiers, SixtyLengthsNeedFewMoreGenericKernelsThanOne) {
  const cuda::CudaTarget target(90, 132);
  const TensorFunction step = with_gradients(sentence_model());
  std::set<std::string> kernels;
  std::size_t of_one = 0;
  for (std::int64_t length = 20; length < 80; ++length) {
    Graph graph = trace_on(step, {sentences(32, length)});
    Schedule schedule = run_passes(graph, target, {.tf32 = true});
    schedule.is_generic = true;
    for (const cuda::Launch& launch : cuda::generate(schedule, target))
      kernels.insert(launch.code.key());
    if (of_one == 0) of_one = kernels.size();
  }
  EXPECT_LT(kernels.size(), 3 * of_one);
}

TEST(Tiers, OnlyAThirdSizeOfTheWeightsStartsGeneric) {
  const auto is_generic_with = [](std::int64_t width, std::int64_t rows) {
    const Variable weights(zeros({3, width}));
    const auto function = [&](const Tensors& in) {
      return Tensors{erf(cos(erf(matmul(in[0], weights))))};
    };
    return is_generic(Tier::ByHistory, trace_on(function, {zeros({rows, 3})}));
  };
  for (const std::int64_t rows : {1, 2, 3}) EXPECT_FALSE(is_generic_with(4, rows));
  EXPECT_FALSE(is_generic_with(5, 1));
  EXPECT_TRUE(is_generic_with(6, 1));
  EXPECT_FALSE(is_generic_with(4, 1));
}

TEST(Programs, HoldEachKernelOnceAndAUsersKernelAlone) {
  std::mt19937 draw(1);
  for (const std::size_t count : {0, 1, 7, 300}) {
    std::vector<cuda::KernelCode> codes(count);
    std::vector<const cuda::KernelCode*> kernels;
    for (cuda::KernelCode& code : codes) {
      code = {.definition = std::string(draw() % 400, '\n'),
              .user_text = draw() % 9 == 0 ? "u" : ""};
      kernels.push_back(&code);
    }
    std::multiset<std::size_t> held;
    for (const std::vector<std::size_t>& program : cuda::group_into_programs(kernels, 16)) {
      ASSERT_FALSE(program.empty());
      for (const std::size_t kernel : program)
        EXPECT_TRUE(codes.at(kernel).user_text.empty() || program.size() == 1);
      held.insert(program.begin(), program.end());
    }
    EXPECT_EQ(held.size(), count);
    EXPECT_EQ(std::set(held.begin(), held.end()).size(), count);
  }
}

TEST(PlanCache, StillHitsWhenACycleOfKeysIsALittleTooLong) {
  const auto plan = std::make_shared<Plan>(Graph(), Device::cpu(), CompileOptions());
  PlanCache cache(100);
  int hits = 0;
  for (int call = 0; call < 1200; ++call) {
    const std::string key = std::to_string(call % 60);
    hits += cache.find(key) != nullptr ? 1 : 0;
    cache.insert(key, plan, 2);
  }
  EXPECT_GT(hits, 500);
  EXPECT_EQ(plan.use_count(), 1 + 50);
}

TEST(ShapeWatch, NamesTheAxesOnceCompilingTakesAThirdOfTenSeconds) {
  ShapeWatch watch;
  const auto add = [&](std::int64_t length) {
    watch.add({{{32, length, 8}, DType::Float32}, {{32}, DType::Int32}});
  };
  add(20);
  add(79);
  EXPECT_FALSE(watch.judge(12, 11));
  add(40);
  EXPECT_FALSE(watch.judge(9, 8));
  EXPECT_FALSE(watch.judge(12, 3.9));
  const Finding finding = watch.judge(12, 4.1).value();
  EXPECT_EQ(finding.id, "many-shapes");
  EXPECT_TRUE(
      finding.message.ends_with("3 shapes of batch, which differ in axis 1 of array 0 (20 to 79)"))
      << finding.message;
}

}  // namespace
}  // namespace surefit::testing
