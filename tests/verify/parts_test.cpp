// The parts of verification that keep it cheap for large models.

#include <cmath>
#include <limits>

#include "fused/attention.h"
#include "ir/trace.h"
#include "ops/convolution.h"
#include "runtime/faults.h"
#include "support/testing.h"
#include "surefit/surefit.h"
#include "verify/sample_convolution.h"
#include "verify/whole_step.h"

namespace surefit::testing {
namespace {

using verify::Mismatch;

class VerifyParts : public DeviceTest {
 protected:
  void TearDown() override { faults() = {}; }

  static Plan plan_of(const TensorFunction& function, const Tensors& arguments) {
    Types types;
    for (const Tensor& argument : arguments) types.push_back(type_of(argument));
    return {trace(function, types), device(), {.tf32 = true}};
  }

  /// Returns whether the whole step was checked.
  static bool check_plan(Plan& plan, const Tensors& arguments,
                         const verify::KernelFilter& filter = {}) {
    verify::VerificationRun run(plan, arguments);
    const verify::Outcome after = run.check(2, filter);
    return verify::check_whole_step(plan.traced(), arguments, run.before(), after,
                                    [](const Tensor& x) { return transfer(x, Device::cpu()); });
  }

  /// Makes the products 5% too large in the matmuls that `is_chosen` accepts. Only plans that allow
  /// TF32 are altered, which the reference does not.
  static std::function<void(Schedule&)> enlarging(
      const std::function<bool(const Schedule&, const Kernel&)>& is_chosen) {
    return [=](Schedule& schedule) {
      for (Stage& stage : schedule.stages) {
        for (Kernel& kernel : stage) {
          if (!schedule.tf32 || kernel.kind != Kernel::Kind::Gemm || !is_chosen(schedule, kernel))
            continue;
          const int by = kernel.left.add(
              {.code = Instruction::Code::Literal, .dtype = DType::Float32, .literal = {1.05}});
          kernel.left.result = kernel.left.add({.code = Instruction::Code::Scalar,
                                                .dtype = DType::Float32,
                                                .op = ScalarOp::Multiply,
                                                .operands = {kernel.left.result, by}});
        }
      }
    };
  }
  static bool any_kernel(const Schedule& /*schedule*/, const Kernel& /*kernel*/) { return true; }
};
ON_EACH_DEVICE(VerifyParts);

TEST_P(VerifyParts, ACopyOfZerosTakesNoMemoryAndEveryCopyComesBack) {
  const Tensor zero = zeros({700'001});
  const Tensor late = cast(equal(arange(700'001), 700'000), DType::Float32);
  const Variable variable(transfer(zero, device()));
  const verify::HostCopy of_zeros(variable);
  variable.assign(late);
  const verify::HostCopy of_late(variable);
  EXPECT_TRUE(of_zeros.is_zero());
  EXPECT_FALSE(of_late.is_zero());
  variable.assign(zero + 3);
  const Tensor held = variable.value();
  of_zeros.assign();
  EXPECT_TRUE(same(variable, zero, 0));
  of_late.assign();
  EXPECT_TRUE(same(variable, late, 0));
}

TEST_P(VerifyParts, ScatteredElementsOfEveryWidthAreReadExactly) {
  constexpr std::int64_t kSize = 300'007;
  std::vector<std::int64_t> positions{-1, kSize, kSize - 1};
  for (std::int64_t i = 0; i < 33'000; ++i) positions.push_back(i * 7919 % kSize);
  for (const DType dtype : {DType::UInt8, DType::BFloat16, DType::Float32, DType::Int64}) {
    const Tensor on_host = cast(random_floats({kSize}, 1, 0, 200), dtype);
    const Tensor array = transfer(on_host, device());
    const std::vector<Slot> slots{{type_of(array), Slot::Role::Argument}};
    const std::vector<void*> addresses{mutable_data(array)};
    EXPECT_TRUE(verify::DeviceGather(device(), size_of(dtype)).works());
    std::vector<double> values;
    verify::Buffers(device(), slots, addresses).elements(0, positions, values);
    EXPECT_TRUE(std::isnan(values[0]) && std::isnan(values[1]));
    for (std::size_t i = 2; i < positions.size(); ++i)
      ASSERT_EQ(values[i], verify::element_of(on_host.data(), dtype, positions[i]));
  }
}

TEST_P(VerifyParts, AGatherThatDoesNothingIsNotTrusted) {
  const Tensor array = transfer(arange(300'000), device());
  faults().on_device = [](Schedule& schedule) { schedule.stages.clear(); };
  const std::vector<Slot> slots{{type_of(array), Slot::Role::Argument}};
  const std::vector<void*> addresses{mutable_data(array)};
  std::vector<double> values;
  verify::Buffers(device(), slots, addresses)
      .elements(0, std::vector<std::int64_t>{1, 100'000, 200'000, 299'999}, values);
  EXPECT_EQ(values, (std::vector<double>{1, 100'000, 200'000, 299'999}));
}

TEST_P(VerifyParts, DigestsKeepDistancesAndTellWhatIsNotFinite) {
  verify::Digester digester(device());
  const Tensor x = random_floats({1100, 256}, 1);
  const Tensor places = reshape(arange(x.size()), x.shape());
  const verify::Digest of_x = digester.of(x);
  EXPECT_LT(of_x.values.size(), 1000);
  EXPECT_LT(distance(of_x, verify::Digester(Device::cpu()).of(x)), 1e-9);
  const Tensor column = cast(equal(arange(256), 3), DType::Float32) + zeros(x.shape());
  const Tensor last = cast(equal(places, x.size() - 1), DType::Float32);
  for (const Tensor& change : {random_floats(x.shape(), 2), ones(x.shape()), column, last}) {
    const double exact = std::sqrt(to_doubles(sum(square(change)))[0]);
    EXPECT_NEAR(distance(of_x, digester.of(x + change)) / exact, 1, 0.27);
  }

  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const auto with = [&](float value, int place) {
    return digester.of(where(equal(places, place), value, x));
  };
  const verify::Digest with_nan = with(std::nanf(""), 5);
  EXPECT_EQ(distance(with_nan, with(std::nanf(""), 5)), 0);
  for (const verify::Digest& other : {of_x, with(std::nanf(""), 256), with(kInfinity, 5)})
    EXPECT_EQ(distance(with_nan, other), kInfinity);
  EXPECT_EQ(distance(with(kInfinity, 5), with(-kInfinity, 5)), kInfinity);
}

TEST_P(VerifyParts, ResultsAreComparedEvenIfNoVariableIsWritten) {
  const Variable weights(random_floats({8, 4}, 1));
  const Tensor table = random_floats({5}, 2);
  const auto predict = [&](const Tensors& in) {
    return Tensors{in[0], table, tanh(matmul(in[0], weights)), weights, zeros({0})};
  };
  const Tensors batch{random_floats({16, 8}, 3)};
  Plan healthy = plan_of(predict, batch);
  EXPECT_TRUE(check_plan(healthy, batch));
  Plan idle = plan_of([](const Tensors& in) { return in; }, batch);
  EXPECT_TRUE(check_plan(idle, batch));

  faults().in_compiler = enlarging(any_kernel);
  Plan miscompiled = plan_of(predict, batch);
  EXPECT_TRUE(throws<Mismatch>([&] { check_plan(miscompiled, batch); }, {"result 2", "unfused"}));

  faults() = {.on_device = enlarging(any_kernel)};
  Plan wrong_as_a_whole = plan_of(predict, batch);
  faults() = {};
  EXPECT_TRUE(
      throws<Mismatch>([&] { check_plan(wrong_as_a_whole, batch); }, {"right alone", "result 2"}));
}

TEST_P(VerifyParts, ALargeVariableIsComparedAndPutBack) {
  const Tensor start = random_floats({300, 260}, 1);
  const Variable weights(start, "weights");
  const Variable average(zeros(start.shape()), "average", false);
  const auto step = [&](const Tensors& in) {
    average.assign(average * 0.9 + matmul(transpose(in[0]), tanh(matmul(in[0], weights))));
    weights.assign_sub(average * 0.01);
    return Tensors{};
  };
  const Tensors batch{random_floats({4, 300}, 2, -0.1, 0.1)};
  Plan healthy = plan_of(step, batch);
  EXPECT_TRUE(check_plan(healthy, batch));
  faults().on_device = enlarging(any_kernel);
  Plan wrong_as_a_whole = plan_of(step, batch);
  faults() = {};
  EXPECT_TRUE(throws<Mismatch>([&] { check_plan(wrong_as_a_whole, batch); }, {"right alone"}));
  EXPECT_TRUE(same(weights, start, 0));
  EXPECT_TRUE(same(average, zeros(start.shape()), 0));
}

TEST_P(VerifyParts, OnlyTheKernelsThatTheFilterNamesAreSampled) {
  const Tensors batch{random_floats({8, 8}, 1)};
  faults().on_device = enlarging(any_kernel);
  Plan plan = plan_of([](const Tensors& in) { return Tensors{matmul(in[0], in[0])}; }, batch);
  verify::VerificationRun run(plan, batch);
  EXPECT_NO_THROW(run.check(1, [](std::size_t, std::size_t) { return false; }));
  EXPECT_THROW(run.check(1, [](std::size_t, std::size_t) { return true; }), Mismatch);
}

TEST_P(VerifyParts, AFaultShowsInARepeatedKernelAndInALongProduct) {
  Tensors batch;
  for (std::uint32_t i = 0; i < 5; ++i) batch.push_back(random_floats({32, 32}, i, -0.3, 0.3));
  const auto chain = [](const Tensors& in) {
    Tensor h = in[0];
    for (std::size_t i = 1; i < in.size(); ++i) h = tanh(matmul(h, in[i]));
    return Tensors{h};
  };
  faults().on_device = enlarging([](const Schedule& schedule, const Kernel& kernel) {
    return schedule.slots[kernel.writes()[0]].role == Slot::Role::Result;
  });
  Plan repeated = plan_of(chain, batch);
  EXPECT_TRUE(throws<Mismatch>([&] { check_plan(repeated, batch); }, {"matmul", "of 32 sampled"}));

  const auto product = [](const Tensors& in) { return Tensors{matmul(transpose(in[0]), in[1])}; };
  batch = {random_floats({12'001, 9}, 1), random_floats({12'001, 7}, 2)};
  faults() = {};
  Plan healthy = plan_of(product, batch);
  EXPECT_TRUE(check_plan(healthy, batch));
  faults().on_device = enlarging(any_kernel);
  Plan wrong = plan_of(product, batch);
  EXPECT_TRUE(throws<Mismatch>([&] { check_plan(wrong, batch); }, {"first operation", "matmul"}));
}

TEST_P(VerifyParts, AttentionAndItsGradientsPassUnlessTheScaleIsWrong) {
  const Tensors batch{random_floats({2, 70, 8, 64}, 1), random_floats({2, 90, 8, 64}, 2),
                      random_floats({2, 90, 8, 64}, 3)};
  const auto attend = [](const Tensors& in) {
    GradientTape tape;
    for (const Tensor& each : in) tape.watch(each);
    return tape.gradient(sum(square(attention(in[0], in[1], in[2], {.causal = true}))), in);
  };
  Plan healthy = plan_of(attend, batch);
  EXPECT_TRUE(check_plan(healthy, batch));
  if (!device().is_gpu()) return;  // Only a GPU has kernels for attention.
  using enum Attention::AttentionKind;
  for (const auto kind : {Result, Gradients}) {
    faults().on_device = [=](Schedule& schedule) {
      for (Stage& stage : schedule.stages) {
        for (Kernel& kernel : stage) {
          if (kernel.op != &kFusedAttention || kernel.attrs.as<Attention>().kind != kind) continue;
          Attention wrong = kernel.attrs.as<Attention>();
          wrong.scale *= 1.1;
          kernel.attrs = wrong;
        }
      }
    };
    EXPECT_TRUE(throws<Mismatch>([&] { check_plan(healthy, batch); }, {"first operation"}));
  }
}

TEST(LibraryConvolution, TheReferenceForAKernelGradientOverManyWindowsIsRight) {
  const Tensor x = random_floats({9, 61, 47, 6}, 1);
  const Convolution c{.sliding = {{3, 2}, {2, 1}, {1, 2}, {1, 1}, {31, 47}},
                      .groups = 2,
                      .kind = Convolution::ConvKind::KernelGradient,
                      .input = x.shape(),
                      .kernel = {3, 2, 3, 8}};
  const Tensor y = random_floats(c.output(), 2);
  const Tensor expected = transpose(reshape(expand_convolution(c, x, y), {-1, 8}));
  std::vector<Slot> slots;
  std::vector<void*> addresses;
  for (const Tensor& array : {x, y, expected}) {
    slots.push_back({type_of(array), Slot::Role::Argument});
    addresses.push_back(mutable_data(array));
  }
  verify::Buffers buffers(Device::cpu(), slots, addresses);
  const Kernel kernel{.op = &kLibraryConv, .attrs = c, .inputs = {0, 1}, .outputs = {2}};
  const verify::Samples samples = verify::sample_convolution(kernel, buffers, false, {});
  EXPECT_EQ(samples.size(), 12);
  for (const verify::Sample& sample : samples)
    EXPECT_NEAR(sample.interval.middle(), buffers.element(2, sample.position), 1e-3);
}

}  // namespace
}  // namespace surefit::testing
