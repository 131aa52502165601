// The CPU's kernels at sizes that span several strips, tiles and blocks.

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <random>

#include "backend/cpu/tile.h"
#include "engine/reference.h"
#include "support/instruction_sets.h"
#include "support/testing.h"
#include "surefit/compile.h"
#include "surefit/ops.h"
#include "surefit/random.h"

namespace surefit::testing {
namespace {

TEST(CpuKernels, IndicesAgreeWithIntegerDivision) {
  on_every_instruction_set([] {
    std::mt19937_64 engine(1);
    const auto below = [&](std::int64_t limit) { return std::int64_t(engine() % limit); };
    for (int trial = 0; trial < 300; ++trial) {
      const std::int64_t extent = std::int64_t{64} << below(32);
      std::vector<Term> terms;
      cpu::AxisSum sum;
      for (std::int64_t divisor = 1; divisor < extent; divisor *= terms.back().count) {
        terms.push_back({kRow, extent, divisor, 2 + below(1000), below(2000) - 1000});
        sum.add(terms.back());
      }
      // Around a place where several digits change.
      const std::int64_t first = std::max<std::int64_t>(terms.back().divisor - 20, 0);
      const std::int64_t count = std::min<std::int64_t>(41, extent - first);
      std::vector<std::int64_t> found(count + cpu::kPadding);
      sum.fill(-7, {first, first + count}, found.data());
      for (std::int64_t i = 0; i < count; ++i) {
        std::int64_t expected = -7;
        for (const Term& term : terms)
          expected += (first + i) / term.divisor % term.count * term.stride;
        ASSERT_EQ(found[i], expected) << "trial " << trial;
      }
    }
  });
}

TEST(CpuKernels, IntegerDivisionIsPythonsAtTheLimits) {
  constexpr std::int32_t kMost = std::numeric_limits<std::int32_t>::max();
  const std::vector<std::int32_t> values{-kMost - 1, -kMost, -65537, -7,    -3,        -1,   0,
                                         1,          2,      7,      46341, kMost - 1, kMost};
  std::vector<double> quotients;
  std::vector<double> rests;
  for (const std::int64_t a : values) {
    for (const std::int64_t b : values) {
      const std::int64_t rest = b == 0 ? 0 : (a % b + b) % b;
      rests.push_back(static_cast<double>(rest));
      quotients.push_back(b == 0 ? 0 : static_cast<std::int32_t>((a - rest) / b));
    }
  }
  const Tensor x = Tensor::from(values);
  on_every_instruction_set([&] {
    const Tensors found = compile([](const Tensors& in) {
      const Tensor a = expand_dims(in[0], 1);
      return Tensors{floor_divide(a, in[0]), mod(a, in[0])};
    })({x});
    EXPECT_EQ(to_doubles(found[0]), quotients);
    EXPECT_EQ(to_doubles(found[1]), rests);
  });
}

TEST(CpuKernels, MeansOfDroppedEmbeddingsMatchFloat64) {
  constexpr std::int64_t kBatch = 5, kSteps = 150, kWords = 11;
  const std::vector<std::int32_t> order{3, 0, 4, 1, 2};
  for (const std::int64_t width : {4, 16, 18, 48, 512}) {
    const Tensor table = random_floats({kWords + kBatch, width}, 1);
    const Tensor ids = cast(random_floats({kBatch, kSteps}, 2, 0, kWords - 0.01), DType::Int32);
    const auto keep = [&] {
      return random::bernoulli(random::key(3), {kBatch, kSteps, width}, 0.7);
    };
    const std::vector<double> vectors = to_doubles(table);
    const std::vector<double> words = to_doubles(ids);
    const std::vector<double> kept = to_doubles(keep());
    std::vector<double> expected(kBatch * width);
    for (std::int64_t i = 0; i < std::ssize(kept); ++i) {
      const std::int64_t row = order[i / width / kSteps];
      const auto word = row + static_cast<std::int64_t>(words[row * kSteps + i / width % kSteps]);
      expected[i / width / kSteps * width + i % width] +=
          kept[i] * vectors[word * width + i % width] / kSteps;
    }
    const auto pooled = [&](const Tensors& in) {
      // The rows are gathered too, as a batch's are.
      const Tensor batch = gather(in[1], in[2], 0);
      return Tensors{mean(where(keep(), gather(in[0], batch + expand_dims(in[2], 1), 0), 0), 1)};
    };
    on_every_instruction_set([&] {
      EXPECT_TRUE(close(compile(pooled)({table, ids, Tensor::from(order)})[0], expected, 1e-5))
          << width;
    });
  }
}

TEST(CpuKernels, ConcatenatesWideAndNarrowPartsOfRows) {
  constexpr std::int64_t kRows = 70;
  for (const Shape& widths : {Shape{64, 32}, {1, 40, 7}, {30, 1}, {2500, 100, 13, 900}}) {
    Tensors parts;
    std::vector<std::vector<double>> values;
    for (const std::int64_t width : widths) {
      parts.push_back(random_floats({kRows, width}, parts.size()));
      values.push_back(to_doubles(parts.back()));
    }
    std::vector<double> expected;
    for (std::int64_t row = 0; row < kRows; ++row) {
      for (std::size_t i = 0; i < widths.size(); ++i)
        std::copy_n(&values[i][row * widths[i]], widths[i], std::back_inserter(expected));
    }
    EXPECT_EQ(to_doubles(concatenate(parts, 1)), expected);
  }
}

TEST(CpuKernels, ProductsOfEveryLayoutMatchFloat64) {
  struct Size {
    std::int64_t batch, rows, depth, columns;
  };
  for (const auto& [batch, rows, depth, columns] : {Size{1, 600, 300, 16},
                                                    {1, 203, 37, 13},
                                                    {2, 100, 5000, 10},
                                                    {1, 4, 36, 1},
                                                    {1, 76, 600, 3},
                                                    {2, 52, 64, 5},
                                                    {1, 200, 320, 12},
                                                    {1, 290, 330, 1100},
                                                    {1, 9, 200, 530},
                                                    {1, 35, 64, 16},
                                                    {1, 7, 700, 320},
                                                    {3, 61, 130, 77},
                                                    {1, 280, 620, 160},
                                                    {5, 128, 64, 32}}) {
    const Tensor a = random_floats({batch, rows, depth}, 1);
    const Tensor b = random_floats({batch, depth, columns}, 2);
    const Tensor expected = matmul(cast(a, DType::Float64), cast(b, DType::Float64));
    for (const unsigned swapped : {0U, 1U, 2U, 3U}) {
      const auto swap = [&](const Tensor& x, unsigned side) {
        return (swapped & side) != 0 ? transpose(x, {0, 2, 1}) : x;
      };
      const auto product = [&](const Tensors& in) {
        return Tensors{matmul(swap(in[0], 1), swap(in[1], 2))};
      };
      const Tensors stored{swap(a, 1), swap(b, 2)};
      on_every_instruction_set([&, size = rows] {
        const Tensor found = compile(product, {.device = Device::cpu()})(stored)[0];
        EXPECT_LT(reference::relative_error(found, expected), 1e-5) << size << ", " << swapped;
      });
    }
  }
}

// A strip loop writes straight to a variable, which other strip ops and stores may still need.
TEST(CpuKernels, ChainsThatUpdateInPlaceGiveTheBitsOfTheirParts) {
  for (const Shape& shape : {Shape{3, 5}, Shape{301, 77}, Shape{64, 128}, Shape{2, 5000}}) {
    const auto run = [&](const std::vector<std::string>& off) {
      const Variables v{Variable(random_floats(shape, 1)), Variable(random_floats(shape, 2)),
                        Variable(random_floats(shape, 3))};
      const auto step = [&](const Tensors& in) {
        const Tensor a = v[0];
        const Tensor b = v[1];
        const Tensor c = v[2];
        const Tensor next = a + (in[0] - a) * 0.1;
        v[0].assign(next);
        v[1].assign(where(next < b, 1 / (2 + abs(a)), tanh(b - in[1])));
        v[2].assign(b);
        return Tensors{next * a - c, cast(next > c, DType::UInt8)};
      };
      const CompiledFunction compiled =
          compile(step, {.device = Device::cpu(), .disabled_passes = off});
      const Tensors in{random_floats(shape, 4), random_floats({shape[1]}, 5)};
      compiled(in);
      Tensors seen = compiled(in);
      seen.insert(seen.end(), v.begin(), v.end());
      return seen;
    };
    const Tensors expected = run({"all"});
    const Tensors found = run({});
    for (std::size_t i = 0; i < found.size(); ++i)
      EXPECT_TRUE(same(found[i], expected[i], 0)) << to_string(shape) << ", " << i;
  }
}

TEST(CpuKernels, SineAndCosineAreCloseAtEveryScale) {
  std::vector<float> points;
  for (float x = 1e-20F; x < 1e30F; x *= x < 0.1F || x > 1e5F ? 1.7F : 1.003F)
    points.insert(points.end(), {x, -x, 1 / x});
  on_every_instruction_set([&] {
    const auto both = [](const Tensors& in) { return Tensors{sin(in[0]), cos(in[0])}; };
    const Tensors found = compile(both, {.device = Device::cpu()})(Tensors{Tensor::from(points)});
    const std::vector<double> sines = to_doubles(found[0]);
    const std::vector<double> cosines = to_doubles(found[1]);
    for (std::size_t i = 0; i < points.size(); ++i) {
      const double x = points[i];
      ASSERT_NEAR(sines[i], std::sin(x), 3e-7 * std::min(std::abs(x), 1.0)) << x;
      ASSERT_NEAR(cosines[i], std::cos(x), 3e-7) << x;
    }
  });
}

TEST(CpuKernels, ExpIsCloseOverItsWholeRange) {
  std::vector<float> points{-1e30F, -200, 88.72F, 88.73F, 1e30F};
  for (int i = -8700; i < 8870; ++i) points.push_back(static_cast<float>(i) / 100.003F);
  on_every_instruction_set([&] {
    const auto function = [](const Tensors& in) { return Tensors{exp(in[0])}; };
    const std::vector<double> found =
        to_doubles(compile(function, {.device = Device::cpu()})(Tensors{Tensor::from(points)})[0]);
    for (std::size_t i = 0; i < points.size(); ++i) {
      const double expected = static_cast<float>(std::exp(double{points[i]}));
      if (found[i] == expected) continue;
      ASSERT_NEAR(found[i] / expected, 1, 2.5e-7) << points[i];
    }
  });
}

TEST(CpuKernels, ErfIsCloseEverywhereAndNeverPassesOne) {
  std::vector<float> points;
  for (float x = 1e-20F; x < 1e3F; x *= x < 0.1F ? 1.1F : 1.001F)
    points.insert(points.end(), {x, -x});
  on_every_instruction_set([&] {
    const auto function = [](const Tensors& in) { return Tensors{erf(in[0])}; };
    const std::vector<double> found =
        to_doubles(compile(function, {.device = Device::cpu()})(Tensors{Tensor::from(points)})[0]);
    for (std::size_t i = 0; i < points.size(); ++i) {
      const double x = points[i];
      ASSERT_NEAR(found[i] / std::erf(x), 1, std::abs(x) > 4.2 ? 1e-8 : 4e-7) << x;
      ASSERT_LE(std::abs(found[i]), 1);
    }
  });
}

TEST(CpuKernels, TanhIsCloseEverywhereAndNeverPassesOne) {
  std::vector<float> points;
  for (float x = 1e-20F; x < 1e3F; x *= x < 0.1F ? 1.1F : 1.001F) points.push_back(x);
  on_every_instruction_set([&] {
    const auto function = [](const Tensors& in) { return Tensors{tanh(in[0])}; };
    const std::vector<double> found = to_doubles(compile(function, {.device = Device::cpu()})(
        Tensors{Tensor::from(points, {std::ssize(points)})})[0]);
    for (std::size_t i = 0; i < points.size(); ++i) {
      ASSERT_NEAR(found[i] / std::tanh(double{points[i]}), 1, points[i] > 11 ? 1e-9 : 5e-7);
      ASSERT_LE(found[i], 1);
    }
  });
}

}  // namespace
}  // namespace surefit::testing
