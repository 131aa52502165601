// The GPU's own kernels and the libraries' calls for convolutions, against float64 on the CPU.

#include <algorithm>
#include <random>

#include "backend/cuda/codegen/generate.h"
#include "compiler/pipeline.h"
#include "engine/convolution_cases.h"
#include "engine/reference.h"
#include "ir/dispatch.h"
#include "ir/trace.h"
#include "ops/convolution.h"
#include "runtime/plan.h"
#include "support/cards.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

using ConvKind = Convolution::ConvKind;

template <class Convolve>
void expect_right_on_gpu(const Convolution& c, DType dtype, const Convolve& convolve) {
  if (!can_multiply(Device::gpu(), dtype)) return;
  SCOPED_TRACE(to_string(TensorType{c.input, dtype}) + " by " + to_string(c.kernel) + " to " +
               to_string(c.output()));
  Tensors in, exact;
  for (const TensorType& type : types_for(c, dtype)) {
    in.push_back(cast(random::normal(random::key(in.size()), type.shape), dtype));
    exact.push_back(cast(in.back(), DType::Float64));
  }
  const Tensors expected = directions(c, exact, as_traced);
  const Graph graph =
      trace([&](const Tensors& x) { return directions(c, x, convolve); }, types_for(c, dtype));
  const auto run = [&](Tier tier) {
    return Plan(graph, Device::gpu(), {.tf32 = false}, {.tier = tier}).run(in);
  };
  const Tensors found = run(Tier::Specialized);
  const Tensors generic = run(Tier::Generic);
  const double tolerance = dtype == DType::Float32 ? 2e-5 : dtype == DType::Float16 ? 1e-3 : 5e-3;
  for (std::size_t i = 0; i < found.size(); ++i) {
    EXPECT_EQ(found[i].dtype(), dtype);
    EXPECT_LT(reference::relative_error(cast(found[i], DType::Float32),
                                        cast(expected[i], DType::Float32)),
              tolerance)
        << i;
    EXPECT_TRUE(same(generic[i], found[i], 0)) << i;
  }
}

TEST(ConvolutionKernels, GpuDepthwiseMatchesFloat64) {
  SKIP_WITHOUT_GPU();
  std::mt19937 draws(7);  // NOLINT(cert-*): the cases are to repeat.
  const auto among = [&](const Shape& values) { return values[draws() % values.size()]; };
  for (int round = 0; round < 6; ++round) {
    for (const DType dtype : {DType::Float32, DType::BFloat16, DType::Float16}) {
      const std::int64_t channels = among({3, 6, 8, 68, 96, 160});
      Shape input{among({1, 3}), among({9, 10, 14}), among({9, 12, 14}), channels};
      Shape kernel{among({1, 2, 3, 5, 7}), among({2, 3, 3, 5, 7, 9}), 1, channels};
      Shape strides{among({1, 1, 2, 3}), among({1, 1, 2, 3, 4})};
      if (round == 0) {
        input.erase(input.begin() + 1);
        kernel.erase(kernel.begin());
        strides.erase(strides.begin());
      }
      const Convolution c =
          convolution_of(input, kernel, strides, round % 3 == 2 ? Padding::Valid : Padding::Same);
      ASSERT_TRUE(fits_depthwise_kernel(c));
      expect_right_on_gpu(c, dtype, convolution_for_library);
    }
  }
}

// Where cuDNN is missing, this tests that Surefit's own kernels take over.
TEST(ConvolutionKernels, GpuSixteenBitsMatchFloat64) {
  SKIP_WITHOUT_GPU();
  setenv("SUREFIT_CUDNN", "always", 1);
  for (const DType dtype : {DType::BFloat16, DType::Float16}) {
    expect_right_on_gpu(convolution_of({2, 9, 8, 16}, {3, 3, 16, 24}, {1}), dtype, as_traced);
    expect_right_on_gpu(convolution_of({2, 10, 9, 3}, {2, 5, 3, 5}, {2}), dtype, as_traced);
    expect_right_on_gpu(convolution_of({2, 5, 4, 8}, {1, 1, 8, 12}, {1}), dtype,
                        convolution_for_library);
  }
  unsetenv("SUREFIT_CUDNN");
}

TEST(ConvolutionKernels, GpuLargeTilesMatchFloat64) {
  SKIP_WITHOUT_GPU();
  for (const DType dtype : {DType::Float32, DType::Float16}) {
    expect_right_on_gpu(convolution_of({9, 31, 29, 24}, {3, 3, 24, 40}, {1}), dtype, as_traced);
    expect_right_on_gpu(convolution_of({16, 57, 58, 3}, {5, 5, 3, 32}, {2}), dtype, as_traced);
    expect_right_on_gpu(convolution_of({16, 56, 55, 48}, {1, 1, 48, 56}, {2}), dtype, as_traced);
  }
}

TEST(ConvolutionKernels, GpuTakesTheRowsOfAnImageAsChannels) {
  SKIP_WITHOUT_GPU();
  setenv("SUREFIT_CUDNN", "always", 1);
  expect_right_on_gpu(convolution_of({2, 13, 15, 3}, {7, 7, 3, 8}, {2}), DType::Float32, as_traced);
  expect_right_on_gpu(convolution_of({2, 9, 8, 1}, {1, 3, 1, 4}, {1}, Padding::Valid),
                      DType::Float32, as_traced);
  expect_right_on_gpu(convolution_of({1, 9, 11, 4}, {3, 4, 4, 4}, {1, 3}, Padding::Valid),
                      DType::Float32, as_traced);
  unsetenv("SUREFIT_CUDNN");
}

/// The kernels that a card runs for all three directions.
std::vector<Kernel> kernels_for(const Convolution& c, DType dtype, const Target& card) {
  Graph graph =
      trace([&](const Tensors& x) { return directions(c, x, as_traced); }, types_for(c, dtype));
  std::vector<Kernel> kernels;
  for (const Stage& stage : run_passes(graph, card, {}).stages)
    std::ranges::copy(stage, std::back_inserter(kernels));
  return kernels;
}

TEST(ConvolutionKernels, ALargeDepthwiseOneIsNotPaddedOrWidened) {
  const Convolution c = convolution_of({8, 56, 56, 96}, {7, 7, 1, 96}, {1});
  const std::vector<Kernel> kernels = kernels_for(c, DType::Float16, cuda::CudaTarget(75, 40));
  EXPECT_EQ(std::ranges::count(kernels, &kDepthwiseConv, &Kernel::op), 3);
  for (const Kernel& kernel : kernels) {
    if (kernel.op == &kDepthwiseConv) continue;
    EXPECT_LT(kernel.extents[kRow] * kernel.extents[kColumn], element_count(c.input) / 2);
  }
}

}  // namespace
}  // namespace surefit::testing
