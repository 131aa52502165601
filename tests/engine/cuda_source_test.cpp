// Generated kernels must compile for old and new cards alike. NVRTC needs no GPU.

#include <atomic>
#include <map>

#include "backend/cuda/codegen/generate.h"
#include "backend/cuda/compiler.h"
#include "compiler/pipeline.h"
#include "core/thread_pool.h"
#include "engine/op_cases.h"
#include "engine/random_graph.h"
#include "fused/recurrent.h"
#include "ir/trace.h"
#include "ops/indexing.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

Schedule schedule_for(const TensorFunction& function, const Tensors& arguments,
                      const cuda::CudaTarget& target, bool tf32) {
  Types types;
  for (const Tensor& argument : arguments) types.push_back(type_of(argument));
  Graph graph = trace(function, types);
  return run_passes(graph, target, {.tf32 = tf32}, nullptr, true);
}

/// A training step on rows gathered from a uint8 data set.
TensorFunction training_step() {
  const Sequential model{surefit::Input({300}), Rescaling(1.0 / 255), Dense(77, "relu"),
                         Dropout(0.3),          Dense(48, "relu"),    Dense(13, "softmax")};
  return [model, optimizer = Optimizer(Adam())](const Tensors& data) {
    GradientTape tape;
    const Tensor loss = SparseCategoricalCrossentropy()(
        gather_unchecked(data[1], data[2]),
        model(gather_unchecked(data[0], data[2]), {.training = true}));
    optimizer.apply(tape.gradient(loss, model.weights()), model.weights());
    return Tensors{loss};
  };
}

Tensors training_data() {
  return {zeros({500, 300}, DType::UInt8), zeros({500}, DType::Int32), arange(50)};
}

Tensors by_signs(const Tensors& in) {
  const Tensor& x = in[0];
  return {mod(x, 3), cast(x < 0, DType::Int64) * 7, cast(x >= 0, DType::Int64) * -15 + 15};
}

TEST(CudaSource, AGpuKeepsTheSignsOfInt64s) {
  SKIP_WITHOUT_GPU();
  const Tensor x = Tensor::from(std::vector<std::int64_t>{-5, -4, 0, 4}, {4});
  const Tensors found = compile(by_signs, {.device = Device::gpu()})(Tensors{x});
  EXPECT_TRUE(close(concatenate(found, 0), {1, 2, 0, 1, 7, 7, 0, 0, 15, 15, 0, 0}, 0));
}

TEST(CudaSource, ASmallNetworksStepIsThreeLaunches) {
  const cuda::CudaTarget target(90, 132);
  const Schedule schedule = schedule_for(training_step(), training_data(), target, true);
  // The first layer; the rest forwards, the loss and the way back; and all the updates.
  EXPECT_EQ(cuda::generate(schedule, target).size(), 3) << to_string(schedule);
}

TEST(CudaSource, LargeProductsGoToTheLibraryThroughTheirTransposes) {
  const cuda::CudaTarget target(90, 132);
  const auto product = [](const Tensors& in) { return Tensors{matmul(transpose(in[0]), in[0])}; };
  const Schedule schedule = schedule_for(product, {zeros({600, 1024})}, target, false);
  const std::vector<cuda::Launch> launches = cuda::generate(schedule, target);
  ASSERT_EQ(launches.size(), 1) << to_string(schedule);
  EXPECT_NE(launches[0].library, nullptr);
}

#ifdef SUREFIT_HAS_CUDA
TEST(CudaSource, TheCompilerIsOneThatKnowsTheCard) {
  std::optional<cuda::Compiler> compiler;
  try {
    compiler.emplace(cuda::Toolkit{.architecture = 61, .driver_version = 13000, .loads_ptx = true});
  } catch (const DeviceError& error) {
    GTEST_SKIP() << error.what();
  }
  EXPECT_TRUE(message_has(compiler->compile("__global__ void k() {}"), {".target sm_61"}));
  // Every NVRTC that knows this card gets it wrong.
  const char* sign = "__global__ void k(long long* x) { x[1] = x[0] >> 63 & 3; }";
  EXPECT_TRUE(throws<DeviceError>([&] { compiler->compile(sign); }, {"sign wrongly"}));
  EXPECT_TRUE(throws<DeviceError>(
      [] {
        cuda::Compiler(cuda::Toolkit{999, 13000});
      },
      {"sm_999", "compiles only for", "cuda13"}));
}
#endif

constexpr std::array kArchitectures{50, 61, 70, 75, 86, 89, 90, 120};
using Architecture = ::testing::TestWithParam<int>;
INSTANTIATE_TEST_SUITE_P(Sm, Architecture, ::testing::ValuesIn(kArchitectures),
                         ::testing::PrintToStringParamName());

TEST_P(Architecture, EveryGeneratedKernelCompiles) {
#ifdef SUREFIT_HAS_CUDA
  std::optional<cuda::Compiler> compiler;
  try {
    compiler.emplace(cuda::Toolkit{GetParam(), 13000});
  } catch (const DeviceError& error) {
    GTEST_SKIP() << error.what();
  }

  const cuda::CudaTarget target(GetParam(), 132);
  std::map<std::string, cuda::KernelCode> distinct;
  const bool takes_all = std::getenv("SUREFIT_TEST_ALL_KERNELS") != nullptr;
  const auto add = [&](const TensorFunction& function, const Tensors& arguments, bool tf32) {
    Schedule schedule = schedule_for(function, arguments, target, tf32);
    // Generic kernels are many, and differ from the others only in their arguments.
    for (const bool is_generic : {false, tf32 || takes_all}) {
      schedule.is_generic = is_generic;
      for (const cuda::Launch& launch : cuda::generate(schedule, target)) {
        if (!launch.code.definition.empty()) distinct[launch.code.key()] = launch.code;
      }
    }
  };
  // Starting NVRTC costs more than a small kernel, so many rows make one function, whose kernels
  // share launches.
  for (const OpFamily& family : op_families()) {
    const OpCases cases = family.cases();
    Tensors arguments;
    std::vector<const OpCase*> rows;
    for (const OpCase& row : cases) {
      rows.push_back(&row);
      for (const Tensor& argument : row.arguments(1)) arguments.push_back(argument);
    }
    add(
        [&](const Tensors& all) {
          Tensors results;
          auto next = all.begin();
          for (const OpCase* row : rows) {
            const auto first = std::exchange(next, next + std::ssize(row->inputs));
            for (const Tensor& result : row->value_and_gradients({first, next}))
              results.push_back(result);
          }
          return results;
        },
        arguments, false);
  }
  const RandomGraph graph(GraphRecipe::from_seed(GetParam(), 20));
  add(graph, graph.arguments(0), true);
  add(training_step(), training_data(), true);
  add(by_signs, {zeros({4}, DType::Int64)}, false);
  add(
      [table = Variable(zeros({1 << 16, 64}))](const Tensors& in) {
        table.assign(table / sqrt(scatter_add(table * 2, in[0], 1)));  // Its updates are deferred.
        return Tensors{};
      },
      {arange(1024)}, true);
  add(
      [](const Tensors& in) {
        const Tensor half = cast(in[0], DType::BFloat16);
        return Tensors{attention(half, half, half), attention(in[0], in[0], in[0])};
      },
      {zeros({1, 16, 1, 16})}, true);
  add(
      [](const Tensors& in) {
        GradientTape tape;
        tape.watch(in[0]);
        const Recurrence wide{.cell = Cell::Gru, .projected = in[0], .kernel = in[1]};
        return tape.gradient(sum(run_recurrence(wide).sequence), Tensors{in[0]});
      },
      {zeros({300, 9, 777}, DType::Float16), zeros({259, 777}, DType::Float16)}, true);
  add(
      [](const Tensors& in) {  // Large tiles, with an operand computed and a sum in the epilogue.
        const Tensor product = matmul(in[0], in[1]);
        return Tensors{sum(square(product), 0), matmul(transpose(relu(in[2])), in[2])};
      },
      {zeros({1 << 15, 24}), zeros({24, 72}), zeros({1 << 15, 40}, DType::Float16)}, true);

  std::vector<const cuda::KernelCode*> kernels;
  for (const auto& [key, code] : distinct) kernels.push_back(&code);
  std::vector<std::string> sources;
  for (const auto& group : cuda::group_into_programs(kernels, thread_count())) {
    std::vector<const cuda::KernelCode*> members;
    for (const std::size_t member : group) members.push_back(kernels[member]);
    sources.push_back(cuda::program_text(members));
  }
  std::atomic<std::size_t> binaries{0};
  parallel_for(static_cast<int>(sources.size()), thread_count(), [&](int i) {
    if (compiler->compile(sources[i]).starts_with("\177ELF")) ++binaries;
  });
  EXPECT_EQ(binaries, sources.size());
#else
  GTEST_SKIP() << "built without CUDA";
#endif
}

}  // namespace
}  // namespace surefit::testing
