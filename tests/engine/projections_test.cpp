// The matmuls before attention, which the compiler joins, and a bias that a library adds.

#include <algorithm>

#include "backend/cuda/codegen/generate.h"
#include "compiler/passes/passes.h"
#include "compiler/pipeline.h"
#include "engine/reference.h"
#include "ir/trace.h"
#include "runtime/plan.h"
#include "support/cards.h"
#include "support/testing.h"
#include "surefit/attention.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

struct Block {
  const char* name;
  int matmuls;  ///< Those that are left of nine.
  bool has_memory = false;
  bool key_has_bias = true;
  bool trains_key = true;
  bool returns_query = false;
  bool has_residual = false;
};

const std::vector<Block> kBlocks{
    {"self-attention", 3},
    {.name = "with a residual", .matmuls = 3, .has_residual = true},
    {.name = "cross-attention", .matmuls = 6, .has_memory = true},
    {.name = "a key without a bias", .matmuls = 3, .key_has_bias = false},
    {.name = "a frozen key", .matmuls = 4, .trains_key = false},
    {.name = "a query with another reader", .matmuls = 6, .returns_query = true}};

/// The input, the memory, three weights and three biases.
Types types_for(std::int64_t batch, std::int64_t heads, DType dtype) {
  Types types{{{batch, 40, heads * 16}, dtype}, {{batch, 140, heads * 16}, dtype}};
  types.insert(types.end(), 3, {{heads * 16, heads * 16}, dtype});
  types.insert(types.end(), 3, {{heads, 16}, dtype});
  return types;
}

/// The block's result and its gradients.
TensorFunction step_of(const Block& block) {
  return [=](const Tensors& in) {
    Tensors sources{in[0], in[2], in[4], in[5], in[7]};
    if (block.has_memory) sources.push_back(in[1]);
    if (block.trains_key) sources.push_back(in[3]);
    GradientTape tape;
    for (const Tensor& source : sources) tape.watch(source);
    Tensors operands;
    for (int i = 0; i < 3; ++i) {
      const Tensor& x = in[i > 0 && block.has_memory ? 1 : 0];
      const Tensor heads = reshape(matmul(x, in[2 + i]), {x.dim(0), x.dim(1), -1, 16});
      operands.push_back(i != 1 || block.key_has_bias ? heads + in[5 + i] : heads);
    }
    Tensor y =
        reshape(attention(operands[0], operands[1], operands[2], {.causal = true}), in[0].shape());
    if (block.has_residual) y = y + in[0];
    Tensors all = tape.gradient(sum(square(y)), sources);
    all.push_back(block.returns_query ? operands[0] : y);
    return all;
  };
}

std::int64_t matmuls_in(const Graph& graph) {
  return std::ranges::count(graph.nodes, OpKind::Matmul,
                            [](const Node& each) { return each.op->kind; });
}

Graph optimized(const Block& block, const Types& types) {
  Graph graph = trace(step_of(block), types);
  run_passes(graph, cuda::CudaTarget(90, 132), {.disabled_passes = {"split-sums"}});
  return graph;
}

TEST(JoinProjections, JoinsLargeMatmulsAndLeavesSmallOnesTheirEpilogues) {
  for (const Block& block : kBlocks) {
    EXPECT_EQ(matmuls_in(optimized(block, types_for(64, 32, DType::BFloat16))), block.matmuls)
        << block.name;
  }
  EXPECT_EQ(matmuls_in(optimized(kBlocks[0], types_for(8, 4, DType::Float32))), 9);
}

TEST(JoinProjections, GpuMatchesFloat64) {
  SKIP_WITHOUT_GPU();
  const Types types = types_for(2, 2, DType::Float32);
  Tensors in, exact;
  for (const TensorType& type : types) {
    in.push_back(random::normal(random::key(in.size()), type.shape) * (in.size() < 2 ? 1 : 0.2));
    exact.push_back(cast(in.back(), DType::Float64));
  }
  for (const Block& block : kBlocks) {
    SCOPED_TRACE(block.name);
    const Graph graph = drop_dead(merge_common(join_projections(
        simplify(expand(trace(step_of(block), types), cuda::CudaTarget(90, 132))), true)));
    ASSERT_EQ(matmuls_in(graph), block.matmuls);
    const Tensors found = Plan(graph, Device::gpu(), {.tf32 = false}, {}).run(in);
    const Tensors expected = step_of(block)(exact);
    for (std::size_t i = 0; i < found.size(); ++i)
      EXPECT_LT(reference::relative_error(found[i], cast(expected[i], DType::Float32)), 1e-5) << i;
  }
}

Tensors dense(const Tensors& in, bool returns_product) {
  const Tensor product = matmul(in[0], in[1]);
  const Tensor y = reshape(product, {8, -1, 4, in[2].dim(1)}) + in[2];
  return returns_product ? Tensors{y, product} : Tensors{y};
}

TEST(LibraryBias, NeedsNoKernelUnlessTheProductIsWantedToo) {
  for (const bool returns_product : {false, true}) {
    Graph graph = trace([&](const Tensors& in) { return dense(in, returns_product); },
                        {{{2048, 2048}}, {{2048, 2048}}, {{4, 512}}});
    EXPECT_EQ(run_passes(graph, cuda::CudaTarget(90, 132), {}).stages.size(),
              returns_product ? 2 : 1);
  }
}

TEST(LibraryBias, GpuMatchesFloat64) {
  SKIP_WITHOUT_GPU();
  for (const DType dtype : {DType::Float32, DType::BFloat16, DType::Float16}) {
    if (!can_multiply(Device::gpu(), dtype)) continue;
    const std::int64_t side = dtype == DType::Float32 ? 648 : 416;
    Tensors in, exact;
    for (const Shape& shape : {Shape{side, side}, Shape{side, side}, Shape{4, side / 4}}) {
      in.push_back(cast(random::normal(random::key(in.size()), shape), dtype));
      exact.push_back(cast(in.back(), DType::Float64));
    }
    const auto layer = [](const Tensors& x) { return dense(x, false); };
    const Tensor found = compile(layer, {.device = Device::gpu(), .tf32 = false})(in)[0];
    EXPECT_LT(reference::relative_error(cast(found, DType::Float32),
                                        cast(layer(exact)[0], DType::Float32)),
              dtype == DType::Float32 ? 1e-5 : 4e-3);
  }
}

}  // namespace
}  // namespace surefit::testing
