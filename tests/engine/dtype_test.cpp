#include <cmath>
#include <numeric>

#include "core/dtypes.h"
#include "fused/recurrent.h"
#include "support/cards.h"
#include "support/testing.h"
#include "surefit/compile.h"
#include "surefit/ops.h"
#include "surefit/tape.h"

namespace surefit::testing {
namespace {

using enum DType;

// From the table in JAX's manual, "Type promotion semantics".
TEST(Promotion, FollowsJax) {
  const std::vector<std::array<DType, 3>> rows{
      {Bool, Int8, Int8},           {UInt8, Int8, Int16},         {UInt8, UInt16, UInt16},
      {UInt8, Int16, Int16},        {UInt16, Int8, Int32},        {UInt16, Int16, Int32},
      {UInt16, Int32, Int32},       {UInt32, Int8, Int64},        {UInt32, Int32, Int64},
      {UInt32, UInt8, UInt32},      {Int64, Float16, Float16},    {UInt32, BFloat16, BFloat16},
      {Float16, BFloat16, Float32}, {BFloat16, Float32, Float32}, {Float16, Float64, Float64}};
  for (const auto& [a, b, both] : rows) {
    EXPECT_TRUE(same(ones({2}, a) + ones({}, b), full({2}, 2, both)));
    EXPECT_TRUE(same(ones({2}, b) * ones({}, a), ones({2}, both)));
  }
}

TEST(Promotion, NumbersGiveWayToEveryFloat) {
  for (const DType dtype : {Float16, BFloat16, Float64}) {
    const Tensor x = ones({1}, dtype);
    for (const Tensor& y : {x * 0.5, x / 2, pow(x, 2), 1 - x, where(x > 0, x, 0.0), mean(x)})
      EXPECT_EQ(y.dtype(), dtype);
    EXPECT_EQ((x * cast(0.5, Float32)).dtype(), dtype == Float64 ? Float64 : Float32);
  }
  EXPECT_EQ((ones({1}, Float64) * 0.1).item<double>(), 0.1);
  EXPECT_EQ((ones({1}, Int8) - 128).dtype(), Int32);
  EXPECT_EQ((ones({1}, UInt32) + 4'000'000'000).item<std::int64_t>(), 4'000'000'001);
}

TEST(Promotion, AWatchedNumberHasAGradient) {
  const Tensor scale = 3.0;
  GradientTape tape;
  tape.watch(scale);
  EXPECT_EQ(tape.gradient(sum(scale * scale * ones({2}, Float16)), scale).item(), 12);
}

using DTypes = DeviceTest;
ON_EACH_DEVICE(DTypes);

/// The finite 16-bit floats that are not negative, in order, by the format's definition. The last
/// one is the power of two at which they would go on, which stands for infinity.
std::vector<double> ladder(int fraction_bits) {
  const int exponents = 1 << (15 - fraction_bits);
  const int steps = 1 << fraction_bits;
  std::vector<double> values;
  for (int bits = 0; bits <= (exponents - 1) * steps; ++bits) {
    const int exponent = bits / steps;
    values.push_back(std::ldexp(bits % steps + (exponent > 0 ? steps : 0),
                                std::max(exponent, 1) - (exponents / 2 - 1) - fraction_bits));
  }
  return values;
}

TEST_P(DTypes, EveryHalfIsReadAndRoundedExactly) {
  for (const auto& [dtype, fraction_bits] : {std::pair{Float16, 10}, std::pair{BFloat16, 7}}) {
    const std::vector<double> values = ladder(fraction_bits);
    const auto value = [&](std::size_t i) { return i + 1 == values.size() ? HUGE_VAL : values[i]; };
    // bfloat16's denormals are float32's, which count as zero.
    const std::size_t first = dtype == BFloat16 ? 1 << fraction_bits : 0;
    std::vector<std::uint16_t> bits;
    std::vector<double> exact;
    std::vector<float> given{NAN, -INFINITY};
    std::vector<double> rounded{NAN, -HUGE_VAL};
    for (std::size_t i = first; i + 1 < values.size(); ++i) {
      const float sign = i % 3 == 0 ? -1 : 1;
      bits.push_back(i | (sign < 0 ? 0x8000 : 0));
      exact.push_back(sign * values[i]);
      const float tie = sign * static_cast<float>((values[i] + values[i + 1]) / 2);
      given.insert(given.end(), {std::nextafter(tie, 0.0F), tie, std::nextafter(tie, 2 * tie)});
      rounded.insert(rounded.end(),
                     {sign * value(i), sign * value(i + i % 2), sign * value(i + 1)});
    }
    const Tensor all = Tensor::from_bytes(bits.data(), 2 * bits.size(), {std::ssize(bits)}, dtype);
    EXPECT_TRUE(close(cast(all.to(device()), Float32), exact, 0));
    EXPECT_TRUE(close(cast(Tensor::from(given).to(device()), dtype), rounded, 0));
  }
}

TEST_P(DTypes, FusedStepsRoundAndWrapAsEagerOnesDo) {
  const auto chain = [](const Tensors& x) {
    return Tensors{(x[0] * x[0] + x[0]) * 3 > x[0] * 7, floor_divide(x[0] * x[0] + 1, 3)};
  };
  for (const DType dtype : {Int8, Int16, UInt16, UInt32, Float16, BFloat16}) {
    const Tensor x = cast(random_floats({999}, 1, 0,
                                        dtype == UInt32 ? 4e9
                                        : dtype == Int8 ? 127
                                                        : 300),
                          dtype);
    const Tensors fused = compile(chain, {.device = device()})(Tensors{x});
    const Tensors eager = chain({x});
    for (const int i : {0, 1}) EXPECT_TRUE(same(fused[i], eager[i], 0)) << to_string(dtype);
  }
}

// Adding ones in a 16-bit float would stop at 256 or 2,048, and float16 ends at 65,504.
TEST_P(DTypes, HalvesAreSummedInFloat32) {
  for (const DType dtype : {Float16, BFloat16}) {
    const Tensor x = ones({1, 8192}, dtype, device());
    EXPECT_TRUE(same(sum(x), full({}, 8192, dtype), 0));
    if (can_multiply(device(), dtype)) {
      EXPECT_TRUE(same(matmul(x, transpose(x)), full({1, 1}, 8192, dtype), 0));
    }
    EXPECT_TRUE(same(mean(x * 64), full({}, 64, dtype), 0));
    const Tensor table = zeros({2}, dtype, device());
    GradientTape tape;
    tape.watch(table);
    const Tensor gradient = tape.gradient(gather(table, zeros({8192}, Int8)), table);
    EXPECT_TRUE(close(gradient, {8192, 0}, 0));
  }
}

TEST_P(DTypes, GradientsOfHalvesAreThoseOfFloat64) {
  const auto gradients = [](const Tensors& in) {
    GradientTape tape;
    for (const Tensor& x : in) tape.watch(x);
    return tape.gradient(sum(square(softmax(tanh(matmul(in[0], in[1]))))), in);
  };
  for (const DType dtype : {Float16, BFloat16}) {
    if (!can_multiply(device(), dtype)) continue;
    const Tensor x = cast(random_floats({9, 20}, 1), dtype);
    const Tensor w = cast(random_floats({20, 5}, 2) * 0.3, dtype);
    const Tensors got = compile(gradients, {.device = device()})(Tensors{x, w});
    const Tensors exact = gradients({cast(x, Float64), cast(w, Float64)});
    for (const int i : {0, 1})
      EXPECT_TRUE(same(got[i], cast(exact[i], dtype), dtype == Float16 ? 1e-3 : 8e-3));
  }
}

TEST_P(DTypes, IntegerProductsAreExact) {
  const Tensor row = full({1, 3000}, -127, Int8, device());
  EXPECT_TRUE(same(matmul(row, transpose(row)), full({1, 1}, 3000 * 127 * 127, Int32)));
  const Tensor large = Tensor::from<std::int64_t>({(1LL << 31) + 1, 1}).to(device());
  EXPECT_EQ(matmul(large, large).item<std::int64_t>(), (1LL << 62) + (1LL << 32) + 2);
}

TEST(Recurrence, TakesHalvesAndRefusesFloat64) {
  const auto last = [](DType dtype) {
    return run_recurrence({.cell = Cell::Lstm,
                           .projected = cast(random_floats({3, 5, 16}, 1), dtype),
                           .kernel = cast(random_floats({4, 16}, 2), dtype)})
        .last;
  };
  EXPECT_TRUE(same(last(Float16), cast(last(Float32), Float16), 2e-3));
  EXPECT_TRUE(throws<InputError>([&] { last(Float64); }, {"recurrence", "float64"}));
}

}  // namespace
}  // namespace surefit::testing
