// What a card's schedule becomes when a library is missing, or has refused a call.

#include <algorithm>

#include "backend/cuda/codegen/writers.h"
#include "compiler/pipeline.h"
#include "ir/trace.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

std::vector<Kernel> scheduled(Graph graph, const Target& card) {
  std::vector<Kernel> kernels;
  for (const Stage& stage : run_passes(graph, card, {}).stages)
    std::ranges::copy(stage, std::back_inserter(kernels));
  return kernels;
}

TEST(LibraryRefusals, OnlyTheRefusedProductGoesToOurOwnKernel) {
  const Graph graph =
      trace([](const Tensors& in) { return Tensors{matmul(matmul(in[0], in[1]), in[2])}; },
            {{{8192, 256}, DType::BFloat16},
             {{256, 512}, DType::BFloat16},
             {{512, 384}, DType::BFloat16}});
  cuda::CudaTarget card(90, 132);
  const auto calls = [&] {
    return std::ranges::count(scheduled(graph, card), Kernel::Kind::LibraryGemm, &Kernel::kind);
  };
  EXPECT_EQ(calls(), 2);
  card.avoid(cuda::LibraryCall::of(GemmSize{1, 8192, 512, 256}));
  EXPECT_EQ(calls(), 1);
  card.avoid({cuda::Vendor::Blas});
  EXPECT_EQ(calls(), 0);
}

TEST(LibraryRefusals, AWideRecurrenceKeepsTheLayoutThatItsTimeStepsRead) {
  const Sequential model{LSTM(520)};
  model(zeros({1, 2, 4}));
  const Graph graph =
      trace([&](const Tensors& in) { return Tensors{model(in[0])}; }, {{{128, 2, 4}}});
  cuda::CudaTarget card(90, 132);
  for (const bool has_library : {true, false}) {
    if (!has_library) card.avoid({cuda::Vendor::Blas});
    const std::vector<Kernel> kernels = scheduled(graph, card);
    const auto layer = std::ranges::find_if(kernels, cuda::is_wide_recurrence);
    ASSERT_NE(layer, kernels.end());
    EXPECT_EQ(cuda::steps_use_library(*layer, card), has_library);
    EXPECT_TRUE(layer->attrs.as<RecurrenceSize>().kernel_is_swapped);
  }
}

}  // namespace
}  // namespace surefit::testing
