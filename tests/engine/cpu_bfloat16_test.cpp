// Products of bfloat16 on each unit that this processor has.

#include <numeric>

#include "backend/cpu/gemm_bfloat16.h"
#include "backend/cpu/routine.h"
#include "engine/reference.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

Tensor bfloat16s(const Shape& shape, std::uint32_t seed) {
  return cast(random_floats(shape, seed), DType::BFloat16);
}

/// `a` is [rows, K] and `b` is [columns, K], or with `transposed` they are read the other way
/// round.
void expect_right_tile(cpu::BFloat16Unit unit, std::int64_t rows, std::int64_t columns,
                       std::int64_t depth, bool transposed) {
  const cpu::GemmTile tile = cpu::bfloat16_tile(unit);
  const Tensor a = cast(bfloat16s({rows, depth}, 1), DType::Float32);
  const Tensor b = cast(bfloat16s({columns, depth}, 2), DType::Float32);
  std::array<std::vector<std::int64_t>, 4> tables;
  const auto block_of = [&](const Tensor& x, int first) {
    for (std::int64_t i = 0; i < x.dim(0); ++i) tables[first].push_back(transposed ? i : i * depth);
    for (std::int64_t k = 0; k < depth; ++k)
      tables[first + 1].push_back(transposed ? k * x.dim(0) : k);
    return cpu::Block{static_cast<const float*>(x.data()), tables[first].data(),
                      tables[first + 1].data()};
  };
  const cpu::Block left = block_of(a, 0), right = block_of(b, 2);
  const std::int64_t stride = round_up(columns, tile.lanes);
  cpu::Scratch panels, sums;
  auto* packed = panels.reserve<float>(round_up(depth, cpu::kPairedK) * stride);
  auto* result = sums.reserve<float>(round_up(rows, 96) * stride);
  cpu::Lookahead none;
  tile.pack(packed, right, columns, depth);
  for (const bool adds : {false, true})
    tile.multiply(result, adds, left, {packed}, rows, columns, depth, none, 0);
  for (std::int64_t i = 0; i < rows * columns; ++i) {
    double expected = 0;
    for (std::int64_t k = 0; k < depth; ++k) {
      expected += 2.0 * left.base[left.outer[i / columns] + left.k_offsets[k]] *
                  right.base[right.outer[i % columns] + right.k_offsets[k]];
    }
    ASSERT_NEAR(result[i / columns * stride + i % columns], expected, 2e-4) << i;
  }
}

TEST(CpuBFloat16, EachUnitMatchesFloat64) {
  using enum cpu::BFloat16Unit;
  for (const cpu::BFloat16Unit unit : {None, Avx512, Amx}) {
    if (unit > cpu::best_bfloat16_unit()) break;
    for (const Shape& size : {Shape{32, 32, 32}, {5, 16, 1}, {45, 77, 131}, {70, 33, 512}}) {
      SCOPED_TRACE(std::to_string(static_cast<int>(unit)) + ", " + to_string(size));
      for (const bool transposed : {false, true})
        expect_right_tile(unit, size[0], size[1], size[2], transposed);
    }
  }
}

TEST(CpuBFloat16, MatmulsOfEveryLayoutRoundOnlyTheirResult) {
  for (const Shape& size : {Shape{1, 16, 16, 16},
                            {3, 61, 130, 77},
                            {1, 290, 1100, 700},
                            {1, 1100, 40, 50},
                            {1, 40, 3000, 24}}) {
    const Tensor a = bfloat16s({size[0], size[1], size[2]}, 1);
    const Tensor b = bfloat16s({size[0], size[2], size[3]}, 2);
    const Tensor expected = matmul(cast(a, DType::Float32) * 3, cast(b, DType::Float32)) / 3;
    for (const unsigned swapped : {0U, 1U, 2U, 3U}) {
      const auto swap = [&](const Tensor& x, unsigned side) {
        return (swapped & side) != 0 ? transpose(x, {0, 2, 1}) : x;
      };
      const auto product = [&](const Tensors& in) {
        return Tensors{matmul(swap(in[0], 1), swap(in[1], 2))};
      };
      const Tensor found = compile(product, {.device = Device::cpu()})({swap(a, 1), swap(b, 2)})[0];
      EXPECT_LT(reference::relative_error(found, expected), 2e-3) << to_string(size) << swapped;
    }
  }
}

}  // namespace
}  // namespace surefit::testing
