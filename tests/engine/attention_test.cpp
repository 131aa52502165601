// What the table leaves out: tensor cores, long sequences, memory, and refusals.

#include "surefit/attention.h"

#include <cmath>

#include "backend/cuda/codegen/generate.h"
#include "compiler/pipeline.h"
#include "engine/reference.h"
#include "ir/trace.h"
#include "support/cards.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

/// The result for (query, key, value, upstream), and the three gradients.
TensorFunction attending(DType dtype, const AttentionOptions& options) {
  return [=](const Tensors& in) {
    GradientTape tape;
    const Tensors sources(in.begin(), in.begin() + 3);
    for (const Tensor& source : sources) tape.watch(source);
    const Tensor result =
        cast(attention(cast(in[0], dtype), cast(in[1], dtype), cast(in[2], dtype), options),
             DType::Float32);
    Tensors all = tape.gradient(sum(result * in[3]), sources);
    all.push_back(result);
    return all;
  };
}

TEST(Attention, GpuTensorCoresMatchTheCpu) {
  SKIP_WITHOUT_GPU();
  struct Row {
    DType dtype;
    Shape shape;
    bool causal;
  };
  for (const auto& [dtype, shape, causal] :
       {Row{DType::BFloat16, {2, 128, 2, 64}, false}, Row{DType::BFloat16, {1, 300, 1, 24}, true},
        Row{DType::BFloat16, {1, 70, 1, 128}, false}, Row{DType::Float32, {1, 150, 2, 64}, true},
        Row{DType::Float16, {2, 130, 2, 64}, true}, Row{DType::Float16, {1, 50, 1, 24}, false},
        Row{DType::Float32, {2, 40, 1, 128}, false}}) {
    if (!can_multiply(Device::gpu(), dtype)) continue;
    SCOPED_TRACE(to_string(TensorType{shape, dtype}));
    const Tensor padding = reshape(arange(shape[1]), {1, 1, 1, -1}) <
                           shape[1] - 9 * reshape(arange(shape[0]) + 1, {-1, 1, 1, 1});
    const AttentionOptions options{causal ? Tensor() : padding, causal, {}, 0.1, random::key(5)};
    Tensors in;
    for (int i = 0; i < 4; ++i) in.push_back(random::normal(random::key(i), shape));
    const Tensors expected = attending(DType::Float32, options)(in);
    const Tensors found =
        compile(attending(dtype, options), {.device = Device::gpu(), .tf32 = true})(in);
    for (std::size_t i = 0; i < found.size(); ++i) {
      EXPECT_LT(reference::relative_error(found[i], expected[i]),
                dtype == DType::Float32 ? 2e-3 : 1e-2)
          << i;
    }
  }
}

TEST(Attention, ACardNeverStoresTheScores) {
  constexpr std::int64_t kTime = 4096;
  for (const DType dtype : {DType::Float32, DType::BFloat16, DType::Float16}) {
    Graph graph =
        trace(attending(dtype, {.causal = true, .dropout = 0.1, .random_key = random::key(1)}),
              Types(4, {{1, kTime, 2, 40}}));
    for (const Slot& slot : run_passes(graph, cuda::CudaTarget(90, 132), {}).slots)
      EXPECT_LT(slot.type.size(), kTime * kTime / 32);
  }
}

TEST(Attention, NamesWhatIsWrong) {
  const Tensor x = zeros({2, 5, 3, 4});
  EXPECT_TRUE(throws<InputError>(
      [&] {
        attention(x, zeros({2, 5, 2, 4}), x);
      },
      {"attention", "[2, 5, 2, 4]"}));
  EXPECT_TRUE(throws<InputError>([&] { attention(x, x, zeros({5, 4})); }, {"[5, 4]"}));
  EXPECT_TRUE(throws<InputError>(
      [&] {
        attention(x, x, x, {.mask = ones({2, 5})});
      },
      {"mask [2, 5]", "[2, 3, 5, 5]"}));
  EXPECT_TRUE(
      throws<InputError>([&] { attention(x, x, x, {.dropout = 1}); }, {"dropout", "below 1"}));
  EXPECT_TRUE(throws<InputError>([&] { attention(x, x, x, {.dropout = 0.5}); }, {"random_key"}));
}

}  // namespace
}  // namespace surefit::testing
