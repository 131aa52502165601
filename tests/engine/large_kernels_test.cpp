// Tensors of a million elements get other GPU kernels than those of the table of operations.

#include "core/shape.h"
#include "engine/reference.h"
#include "fused/recurrent.h"
#include "support/cards.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

/// A residual block with both kinds of normalisation, and all its gradients.
Tensors residual_block(const Tensors& in, DType dtype) {
  GradientTape tape;
  for (const Tensor& source : in) tape.watch(source);
  const Tensor x = cast(in[0], dtype);
  const Tensor z = cast(matmul(x, cast(in[1], dtype)), DType::Float32) + in[2];
  const Tensor kept = random::bernoulli(random::key(3), z.shape(), 0.9);
  Tensor y = x + cast(where(kept, z * (1 + erf(z)), 0), dtype);
  for (const int axis : {1, 0}) {
    const Tensor wide = cast(y, DType::Float32);
    y = cast(
        (wide - mean(wide, axis, true)) * rsqrt(variance(wide, axis, true) + 1e-3) * (in[2] + 2),
        dtype);
  }
  Tensors all = tape.gradient(sum(sin(cast(y, DType::Float32))), in);
  all.push_back(cast(y, DType::Float32));
  return all;
}

TEST(LargeKernels, GpuMatchesCpu) {
  SKIP_WITHOUT_GPU();
  for (const auto& [dtype, rows, columns] : {std::tuple{DType::BFloat16, 4100, 260},
                                             {DType::Float16, 4096, 256},
                                             {DType::Float32, 70'001, 16},
                                             {DType::Float32, 10'002, 107}}) {
    if (!can_multiply(Device::gpu(), dtype)) continue;
    SCOPED_TRACE(to_string(TensorType{{rows, columns}, dtype}));
    const Tensors in{random_floats({rows, columns}, 1),
                     random_floats({columns, columns}, 2, -0.2, 0.2), random_floats({columns}, 3)};
    const auto block = [type = dtype](const Tensors& x) { return residual_block(x, type); };
    const Tensors expected = compile(block, {.device = Device::cpu()})(in);
    const Tensors found = compile(block, {.device = Device::gpu()})(in);
    for (std::size_t i = 0; i < found.size(); ++i)
      EXPECT_LT(reference::relative_error(found[i], expected[i]),
                dtype == DType::Float32 ? 1e-4 : 5e-3)
          << i;
  }
}

TEST(LargeKernels, GpuProductsSideBySideGiveTheBitsOfOneAfterAnother) {
  SKIP_WITHOUT_GPU();
  // Deep and narrow, so that cuBLASLt sums parts in its workspace.
  const Tensors in{random_floats({20000, 128}, 1), random_floats({20000, 120}, 2)};
  const auto products = [](const Tensors& x) {
    const Tensor first = matmul(transpose(x[0]), x[1]);
    const Tensor second = matmul(transpose(x[1]), x[1]);
    return Tensors{matmul(first, second), sum(x[0], 0), matmul(transpose(x[0]), x[0])};
  };
  const Tensors expected =
      compile(products, {.device = Device::gpu(), .disabled_passes = {"merge-launches"}})(in);
  const CompiledFunction branched = compile(products, {.device = Device::gpu()});
  for (int call = 0; call < 4; ++call) {
    const Tensors found = branched(in);
    for (std::size_t i = 0; i < found.size(); ++i) EXPECT_TRUE(same(found[i], expected[i], 0)) << i;
  }
}

// The table's wide layers do their own products. These are left to cuBLASLt, or have whole vectors.
TEST(LargeKernels, GpuTimeStepsMatchCpu) {
  SKIP_WITHOUT_GPU();
  for (const auto& [cell, gates, batch, units] :
       {std::tuple{Cell::Lstm, 4, 520, 260}, {Cell::Gru, 3, 700, 257}, {Cell::Gru, 3, 70, 320}}) {
    const Tensors in{random_floats({batch, 2, std::int64_t{gates} * units}, 1),
                     random_floats({units, std::int64_t{gates} * units}, 2, -0.1, 0.1)};
    const auto layer = [kind = cell](const Tensors& x) {
      GradientTape tape;
      for (const Tensor& source : x) tape.watch(source);
      const Tensor sequence =
          run_recurrence({.cell = kind, .projected = x[0], .kernel = x[1]}).sequence;
      return tape.gradient(sum(square(sequence)), x);
    };
    const Tensors expected = layer(in);
    const Tensors found = compile(layer, {.device = Device::gpu(), .tf32 = true})(in);
    for (std::size_t i = 0; i < found.size(); ++i)
      EXPECT_LT(reference::relative_error(found[i], expected[i]), 3e-3) << batch << ", " << i;
  }
}

}  // namespace
}  // namespace surefit::testing
