// The choice of a device, the use of memory, and users' own operations.

#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <thread>

#include "backend/cuda/cuda_backend.h"
#include "core/thread_pool.h"
#include "ir/trace.h"
#include "support/files.h"
#include "support/testing.h"
#include "surefit/compile.h"
#include "surefit/custom_layer.h"
#include "surefit/custom_op.h"
#include "surefit/memory.h"
#include "surefit/model.h"
#include "surefit/ops.h"
#include "surefit/tape.h"
#include "train/placement/choice.h"
#include "train/placement/placement.h"

namespace surefit::testing {
namespace {

/// An empty kernel cache while it lives.
class FreshCache {
 public:
  FreshCache() {
    if (const char* before = std::getenv(kName)) before_ = before;
    setenv(kName, folder_.path().c_str(), 1);
  }
  ~FreshCache() { setenv(kName, before_.c_str(), 1); }

 private:
  static constexpr const char* kName = "SUREFIT_CACHE_DIR";
  ScratchFolder folder_;
  std::string before_;
};

Workload products(const Variable& weights, double steps) {
  const auto step = [&](const Tensors& x) {
    weights.assign(tanh(matmul(x[0], weights)) + 1);
    return Tensors{};
  };
  return {std::make_shared<const Graph>(trace(step, {{weights.shape()}})), steps};
}

Choice weigh(const Workload& work, bool is_open) { return JobEstimate(work, is_open).choose(); }

TEST(Choice, CountsStartUpAndCompilation) {
  const FreshCache cache;
  const Variable weights(zeros({256, 256}));
  EXPECT_FALSE(weigh(products(weights, 5), false).gpu);
  EXPECT_TRUE(weigh(products(weights, 1e7), false).gpu);
  EXPECT_TRUE(weigh({}, false).gpu);

  const Workload work = products(weights, 10);
  const StepCost step = step_cost(*work.step, 1);
  EXPECT_GT(job_cost(work, step, {false, true}, 1).gpu(),
            job_cost(work, step, {true, true}, 1).gpu());
  EXPECT_TRUE(message_has(weigh(work, true).reason, {"to start and compile"}));
  remember_compiled(work);
  EXPECT_EQ(weigh(work, true).reason.find("compile"), std::string::npos);
}

TEST(Choice, TheTrialsOfASearchShareTheStartUp) {
  const FreshCache cache;
  const auto trial = [](std::int64_t width) {
    const Variable weights(zeros({width, width}));
    const auto step = [&](const Tensors& x) {
      weights.assign(sin(matmul(x[0], weights)));
      return Tensors{};
    };
    // Too few steps to be timed, so the estimate decides alone.
    Workload work{std::make_shared<const Graph>(trace(step, {{weights.shape()}})), 1};
    const JobCost one = job_cost(work, step_cost(*work.step, thread_count()), {}, thread_count());
    work.steps = one.gpu_start / 2 / one.cpu;
    EXPECT_LT(work.steps, 30);
    return weigh(work, false);
  };
  EXPECT_FALSE(trial(4096).gpu);
  EXPECT_FALSE(trial(4096).gpu);
  EXPECT_TRUE(message_has(trial(4000).reason, {"other widths"}));
}

TEST(Choice, TimingLeavesTheStateAloneAndIsRemembered) {
  const FreshCache cache;
  const Variable weights(zeros({128, 128}));
  EXPECT_GT(time_on_cpu(*products(weights, 1).step), 0);
  // Some of these are near the break-even point, on any machine.
  for (int doublings = 10; doublings < 20; ++doublings) {
    const Workload work = products(weights, 1 << doublings);
    EXPECT_EQ(weigh(work, false).reason, weigh(work, false).reason);
  }
  EXPECT_TRUE(same(weights.value(), zeros({128, 128}), 0));
}

Model wide_model(std::int64_t units) {
  Sequential model{Dense(units, "tanh"), Dense(1)};
  model.compile({.optimizer = "sgd", .loss = "mse"});
  return model;
}

History fit_wide(std::int64_t rows, std::int64_t batch_size, const std::string& device) {
  return wide_model(4096).fit(
      random_floats({rows, 2}, 1), random_floats({rows, 1}, 2),
      {.batch_size = batch_size, .device = device, .verbose = false, .disabled_checks = {"all"}});
}

/// Runs out of memory with one batch of all the rows, and then follows the advice.
void expect_advice_fits(std::int64_t rows, const std::string& device) {
  std::string message;
  try {
    fit_wide(rows, rows, device);
  } catch (const DeviceError& error) {
    message = error.what();
  }
  const std::string lead = "A batch size of ";
  ASSERT_TRUE(message_has(message, {"out of memory", "needed", "are free", "the job needs", lead}));
  const std::int64_t size = std::stoll(message.substr(message.find(lead) + lead.size()));
  EXPECT_GE(size, rows / 32) << message;
  EXPECT_EQ(fit_wide(2 * size, size, device).steps_per_epoch, 2);
}

TEST(Memory, TheAdvisedBatchFitsTheCpu) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "sanitizers need unlimited address space";
#endif
  fit_wide(512, 256, "cpu");  // Threads take address space as they start.
  rlimit before{};
  getrlimit(RLIMIT_AS, &before);
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlimit tight{pages * sysconf(_SC_PAGESIZE) + (rlim_t{200} << 20), before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_AS, &tight), 0);
  EXPECT_NO_THROW(expect_advice_fits(16384, "cpu"));
  const auto predict = [] { wide_model(1 << 16).predict(zeros({2048, 2}), {2048, "cpu"}); };
  EXPECT_TRUE(throws<DeviceError>(predict, {"batches of 2048", "A batch size of"}));
  setrlimit(RLIMIT_AS, &before);
}

TEST(Memory, TheAdvisedBatchFitsUnderAGpuCapAndAllIsGivenBack) {
  SKIP_WITHOUT_GPU();
  const std::int64_t before = gpu_memory_in_use();
  set_gpu_memory_limit(before + (4 << 20));
  EXPECT_NO_THROW(expect_advice_fits(512, "gpu"));
  set_gpu_memory_limit({});
  EXPECT_LT(gpu_memory_in_use() - before, 1024);  // Eager plans keep a few scalars.
  const Tensor held = zeros({1000}).to(Device::gpu());
  EXPECT_GE(gpu_memory_in_use() - before, 4000);
}

TEST(Memory, RefusesABadCap) {
  EXPECT_TRUE(throws<InputError>([] { set_gpu_memory_limit(0); }, {"positive"}));
}

TEST(Choice, AShortJobLeavesTheGpuAloneAndNvmlKnowsIt) {
  SKIP_WITHOUT_GPU();
  const bool was_open = cuda::any_is_open();
  const FreshCache cache;
  EXPECT_EQ(fit_wide(8, 4, "auto").device, Device::cpu());
  EXPECT_EQ(cuda::any_is_open(), was_open);
  const GpuLoad load = cuda::load_of(0).value_or(GpuLoad{});
  EXPECT_GT(load.total_bytes, 0);
  EXPECT_LE(load.free_bytes, load.total_bytes);
  EXPECT_TRUE(place_again("auto", Device::gpu()).device.is_gpu());
  EXPECT_FALSE(place_again("auto", Device::cpu()).device.is_gpu());
}

using Neighbour = DeviceTest;
ON_EACH_DEVICE(Neighbour);

TEST_P(Neighbour, AnIdleEngineUsesNoProcessorTime) {
  const Model model = wide_model(4096);
  const Tensor x = random_floats({32, 64}, 1);
  model.predict(x, {.device = to_string(device())});
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  const std::clock_t before = std::clock();  // Of all threads.
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 100);
}

Tensor flipped(const Tensor& x) { return gather(x, x.dim(-1) - 1 - arange(x.dim(-1)), -1); }

/// Each row backwards and cubed, which needs the shape and must not work in place.
const CustomOp& flipped_cube() {
  static const CustomOp op(
      {.name = "flipped_cube",
       .cpu =
           [](const KernelCall& call) {
             const std::int64_t n = call.input_types[0].shape.back();
             for (std::int64_t i = 0; i < call.output_types[0].size(); ++i) {
               const float x = call.input<float>(0)[i / n * n + n - 1 - i % n];
               call.output<float>(0)[i] = x * x * x;
             }
           },
       .cuda_source =
           [](const ArrayTypes& inputs) {
             return "constexpr long long n = " + std::to_string(inputs[0].shape.back()) + R"(;
               __device__ void element(long long i, const float* in, float* out) {
                 const float x = in[i / n * n + n - 1 - i % n];
                 out[i] = x * x * x;
               })";
           },
       .gradient = [](const GradientCall& call) -> Tensors {
         return {flipped(call.upstreams[0]) * 3 * square(call.inputs[0])};
       }});
  return op;
}

Tensor by_kernel(const Tensor& x) { return flipped_cube()({x})[0]; }
Tensor composed(const Tensor& x) { return flipped(x * x * x); }

using OwnOperation = DeviceTest;
ON_EACH_DEVICE(OwnOperation);

TEST_P(OwnOperation, RunsEagerlyUnderATapeAndCompiled) {
  const Tensor x = Tensor::from<float>({1, 2, 3, 4}).to(device());
  const Variable state(x);
  const auto step = compile([&](const Tensors&) {
    state.assign(reshape(by_kernel(reshape(state, {2, 2})), {4}));
    return Tensors{};
  });
  step({});
  EXPECT_TRUE(close(state.value(), {8, 1, 64, 27}));
  step({});
  EXPECT_TRUE(close(state.value(), {1, 512, 19683, 262144}));

  const Variable leaf(x);
  GradientTape tape;
  const Tensor y = by_kernel(leaf);
  EXPECT_TRUE(close(y, {64, 27, 8, 1}));
  EXPECT_TRUE(close(tape.gradient(sum(y * x), leaf), {12, 36, 54, 48}));
}

struct Applying : LayerDefinition {
  explicit Applying(Tensor (*given)(const Tensor&)) : function(given) {}
  Tensors call(const Tensors& inputs, LayerPass& /*pass*/) override {
    return {function(inputs[0])};
  }
  Tensor (*function)(const Tensor&);
};

TEST_P(OwnOperation, TrainsLikeItsComposedForm) {
  const auto losses = [](Tensor (*function)(const Tensor&), Device where) {
    random::set_seed(3);
    Sequential model{Dense(5), CustomLayer("Own", std::make_unique<Applying>(function)), Dense(1)};
    model.compile({.optimizer = "sgd", .loss = "mse"});
    const FitOptions options{
        .epochs = 3, .batch_size = 8, .device = to_string(where), .tf32 = false, .verbose = false};
    return model.fit(random_floats({64, 3}, 1), random_floats({64, 1}, 2), options)
        .metrics.at("loss");
  };
  EXPECT_TRUE(
      close(Tensor::from(losses(by_kernel, device())), losses(composed, Device::cpu()), 1e-4));
}

TEST(OwnOperationErrors, AreNamedAndNarrowDtypesAreKept) {
  EXPECT_TRUE(throws<InputError>([] { CustomOp({.name = "bare"}); }, {"bare", "cpu"}));
  const CustomOp count(
      {.name = "count",
       .output_types =
           [](const ArrayTypes&) {
             return ArrayTypes{{{}, DType::UInt8}, {{}}};
           },
       .cpu =
           [](const KernelCall& call) {
             *call.output<std::uint8_t>(0) = call.input_types[0].size() + 7;
             *call.output<float>(1) = 2;
           },
       .gradient = [](const GradientCall& call) { return Tensors{call.upstreams[1]}; }});
  EXPECT_TRUE(close(count({zeros({0})})[0], {7}));
  const auto second = [&](const Tensors& x) { return Tensors{count(x)[1]}; };
  EXPECT_TRUE(close(compile(second)({zeros({3})})[0], {2}));
  const Choice choice = weigh({std::make_shared<const Graph>(trace(second, {{{3}}})), 1e9}, true);
  EXPECT_FALSE(choice.gpu);
  EXPECT_EQ(choice.reason, "count has no GPU kernel");

  const Variable leaf(zeros({3}));
  GradientTape tape;
  const Tensor y = count({leaf})[1];
  EXPECT_TRUE(throws<InputError>([&] { tape.gradient(y, leaf); }, {"count", "float32[3]"}));
}

}  // namespace
}  // namespace surefit::testing
