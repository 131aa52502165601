// The CPU's own kernels for convolutions, against plain sums in float64.

#include <cmath>
#include <limits>
#include <random>

#include "engine/convolution_cases.h"
#include "engine/reference.h"
#include "ops/winograd.h"
#include "support/instruction_sets.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

/// The three directions of a convolution with two spatial axes, term by term.
Tensors by_plain_sums(const Convolution& c, const Tensors& in) {
  const std::vector<double> x = to_doubles(in[0]), w = to_doubles(in[1]), y = to_doubles(in[2]);
  std::vector<double> of_x(x.size()), of_w(w.size()), of_y(y.size());
  const Sliding& s = c.sliding;
  const std::int64_t filters = c.kernel[3];
  for (std::int64_t place = 0; place * filters < std::ssize(y); ++place) {
    for (std::int64_t tap = 0; tap < s.taps[0] * s.taps[1]; ++tap) {
      const std::int64_t row =
          place / s.count[1] % s.count[0] * s.strides[0] + tap / s.taps[1] - s.before[0];
      const std::int64_t column = place % s.count[1] * s.strides[1] + tap % s.taps[1] - s.before[1];
      if (row < 0 || row >= c.input[1] || column < 0 || column >= c.input[2]) continue;
      const std::int64_t pixel =
          (place / s.count[1] / s.count[0] * c.input[1] + row) * c.input[2] + column;
      for (std::int64_t term = 0; term < c.kernel[2] * filters; ++term) {
        const std::int64_t filter = term % filters;
        const std::int64_t i =
            pixel * c.input[3] + filter / c.group_filters() * c.kernel[2] + term / filters;
        const std::int64_t j = tap * c.kernel[2] * filters + term, k = place * filters + filter;
        of_y[k] += x[i] * w[j];
        of_x[i] += w[j] * y[k];
        of_w[j] += x[i] * y[k];
      }
    }
  }
  return {Tensor::from(of_y, c.output()), Tensor::from(of_x, c.input),
          Tensor::from(of_w, c.kernel)};
}

Tensors operands_of(const Convolution& c, DType dtype = DType::Float32) {
  Tensors in;
  for (const TensorType& type : types_for(c, dtype))
    in.push_back(cast(random_floats(type.shape, in.size() + 1), dtype));
  return in;
}

template <class Convolve>
void expect_right_on_cpu(const Convolution& c, const Convolve& convolve, const char* kernel) {
  SCOPED_TRACE(to_string(c.input) + " by " + to_string(c.kernel) + " to " + to_string(c.output()));
  const Tensors in = operands_of(c);
  const Tensors expected = by_plain_sums(c, in);
  on_every_instruction_set([&] {
    const CompiledFunction all = compile(
        [&](const Tensors& x) { return directions(c, x, convolve); }, {.device = Device::cpu()});
    ASSERT_NE(all.explain(in).find(kernel), std::string::npos);
    const Tensors found = all(in);
    for (std::size_t i = 0; i < found.size(); ++i)
      EXPECT_LT(reference::relative_error(found[i], expected[i]), 2e-6) << i;
  });
}

TEST(CpuConvolution, DepthwiseMatchesPlainSums) {
  std::mt19937 draws(11);  // NOLINT(cert-*): the cases are to repeat.
  const auto among = [&](const Shape& values) { return values[draws() % values.size()]; };
  for (int round = 0; round < 60; ++round) {
    const std::int64_t channels = among({16, 17, 24, 40, 75});
    const bool is_valid = round % 3 == 0;
    const Shape sides = is_valid ? Shape{9, 10, 14, 23} : Shape{1, 2, 5, 7, 12, 16, 19};
    const Convolution c = convolution_of(
        {among({1, 2, 3}), among(sides), among(sides), channels},
        {among({1, 2, 3, 3, 5, 7}), among({1, 2, 3, 3, 4, 5, 7, 9}), 1, channels},
        {among({1, 1, 2, 3}), among({1, 1, 2, 3, 4})}, is_valid ? Padding::Valid : Padding::Same);
    expect_right_on_cpu(c, as_traced, "depthwise_conv");
  }
}

TEST(CpuConvolution, WinogradMatchesPlainSums) {
  std::mt19937 draws(12);  // NOLINT(cert-*): the cases are to repeat.
  const auto among = [&](const Shape& values) { return values[draws() % values.size()]; };
  for (int round = 0; round < 24; ++round) {
    const Shape widths{16, 16, 19, 24, 32, 40, 70, 100, 147};
    const std::int64_t channels = among(widths), parts = among({1, 2, 5, 64});
    const Shape sides = channels < 70 ? Shape{3, 4, 7, 8, 13} : Shape{3, 4, 5};
    const Convolution c = convolution_of({among({1, 2, 3}), among(sides), among(sides), channels},
                                         {3, 3, channels, among(widths)}, {1},
                                         round % 3 == 0 ? Padding::Valid : Padding::Same);
    const auto convolve = [&](const Convolution& own, const Tensor& first, const Tensor& second) {
      return winograd_convolution(own, first, second, parts);
    };
    expect_right_on_cpu(c, convolve, "winograd_conv");
  }
  expect_right_on_cpu(convolution_of({4, 14, 15, 16}, {3, 3, 16, 20}, {1}), as_traced,
                      "winograd_conv");
}

TEST(CpuConvolution, OneTapWithAStrideMatchesPlainSums) {
  expect_right_on_cpu(convolution_of({2, 9, 8, 12}, {1, 1, 12, 20}, {2}), as_traced,
                      "product of 1 x (40 x 20) by (20 x 12)");
}

// A ReLU after it, and the search for a NaN's cause, count on this.
TEST(CpuConvolution, AWinogradResultDependsOnItsOwnWindowAlone) {
  const Convolution c = convolution_of({1, 8, 8, 16}, {3, 3, 16, 16}, {1});
  const Tensor kernel = random_floats(c.kernel, 1);
  for (const std::int64_t pixel : {0, 18, 27, 28, 63}) {
    std::vector<float> x(element_count(c.input));
    x[pixel * 16 + 3] = std::numeric_limits<float>::quiet_NaN();
    const std::vector<double> y =
        to_doubles(winograd_convolution(c, Tensor::from(x, c.input), kernel, 1));
    for (std::int64_t i = 0; i < std::ssize(y); ++i) {
      const bool sees_it =
          std::abs(i / 16 / 8 - pixel / 8) <= 1 && std::abs(i / 16 % 8 - pixel % 8) <= 1;
      ASSERT_TRUE(sees_it ? std::isnan(y[i]) : y[i] == 0) << pixel << ", " << i;
    }
  }
}

TEST(CpuConvolution, SixteenBitsMatchPlainSums) {
  for (const DType dtype : {DType::BFloat16, DType::Float16}) {
    for (const Convolution& c : {convolution_of({3, 14, 12, 24}, {3, 3, 24, 40}, {1}),
                                 convolution_of({2, 13, 12, 20}, {3, 2, 20, 17}, {2}),
                                 convolution_of({2, 20, 20, 3}, {3, 3, 3, 32}, {1}),
                                 convolution_of({2, 9, 9, 48}, {1, 1, 48, 70}, {1}),
                                 convolution_of({2, 9, 9, 24}, {3, 3, 1, 24}, {2})}) {
      const Tensors in = operands_of(c, dtype);
      const Tensors expected = by_plain_sums(c, in);
      const Tensors found = directions(c, in, as_traced);
      for (std::size_t i = 0; i < found.size(); ++i) {
        EXPECT_EQ(found[i].dtype(), dtype);
        EXPECT_LT(reference::relative_error(found[i], expected[i]),
                  dtype == DType::Float16 ? 4e-4 : 3e-3);
      }
    }
  }
}

}  // namespace
}  // namespace surefit::testing
