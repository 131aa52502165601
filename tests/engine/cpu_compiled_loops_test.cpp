// Loops of machine code, against the interpreter and float64. A loop over a single short row is
// always interpreted.

#include <cmath>
#include <limits>
#include <random>

#include "core/dtypes.h"
#include "engine/reference.h"
#include "support/instruction_sets.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

/// Ordinary numbers, among ties, zeros, infinities, NaN and the limits of the 16-bit floats.
Tensor awkward_numbers(const Shape& shape, unsigned seed) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const std::vector<float> special{0,           -0.0F,
                                   1,           -1,
                                   0.5F,        2.5F,
                                   1e-6F,       kInfinity,
                                   -kInfinity,  65520,
                                   1.00390625F, 1.01171875F,
                                   3.4e38F,     std::numeric_limits<float>::quiet_NaN()};
  std::mt19937 draws(seed);
  std::vector<float> values(element_count(shape));
  for (float& value : values) {
    value = draws() % 3 == 0 ? special[draws() % special.size()]
                             : static_cast<float>(draws() % 60001) / 3001 - 10;
  }
  return Tensor::from(values, shape);
}

Tensors every_operation(const Tensors& in) {
  const Tensor &a = in[0], &b = in[1], &i = in[2], &j = in[3];
  Tensors out{a + b,
              a - b,
              a * b,
              a / b,
              -a,
              abs(a),
              sqrt(a),
              floor(a),
              ceil(a),
              round(a),
              maximum(a, b),
              minimum(a, b),
              maximum(a, 0),
              minimum(a, 1),
              a < b,
              a <= b,
              equal(a, b),
              not_equal(a, b),
              where(a < b, a, b),
              where(i <= j, a, 2),
              where(logical_and(a < 1, logical_or(b < 0, i < j)), b, a),
              i + j,
              i - j,
              i * j,
              -i,
              abs(i),
              maximum(i, j),
              minimum(i, j),
              equal(i, j),
              not_equal(i, j),
              where(not_equal(i, j), i, 3),
              exp(a * b) + tanh(exp(a) - b) * a};
  for (const DType dtype : {DType::Float32, DType::BFloat16, DType::Float16, DType::Bool,
                            DType::UInt8, DType::Int32, DType::Int16}) {
    out.insert(out.end(), {cast(a, dtype), cast(i, dtype), cast(a < b, dtype)});
  }
  return out;
}

/// All the values are live at once, which takes more registers than there are.
Tensors many_values(const Tensors& in) {
  Tensors terms{in[0] + in[1]};
  for (int k = 1; k < 24; ++k) terms.push_back(terms.back() * 0.9 + in[k % 2]);
  Tensor total = terms.back();
  for (int k = 23; k-- > 0;) total = total * 0.5 - terms[k];
  return {total};
}

/// Each operand has one row, one column, or both axes.
void expect_bits_of_interpreter(Tensors (*function)(const Tensors&), const Tensors& in) {
  const CompiledFunction compiled = compile(function, {.device = Device::cpu()});
  const Tensors found = compiled(in);
  for (const std::int64_t row : {std::int64_t{0}, in[0].dim(0) / 2, in[0].dim(0) - 1}) {
    const auto own_row = [&](const Tensor& x) { return slice(x, {{row, row + 1}}); };
    Tensors one;
    for (const Tensor& x : in) one.push_back(x.dim(0) == 1 ? x : own_row(x));
    const Tensors expected = compiled(one);
    for (std::size_t k = 0; k < found.size(); ++k)
      ASSERT_TRUE(same(own_row(found[k]), expected[k], 0)) << "result " << k << ", row " << row;
  }
}

TEST(CompiledLoops, GiveTheBitsOfTheInterpreter) {
  int round = 0;
  for (const DType dtype : {DType::Float32, DType::BFloat16, DType::Float16}) {
    for (const std::int64_t width : {8, 45, 304}) {
      SCOPED_TRACE(to_string(TensorType{{width}, dtype}));
      const Shape whole{131, width};
      const Shape other =
          std::array{whole, Shape{1, width}, Shape{131, 1}}[(round + round / 3) % 3];
      const DType integers = round++ % 2 == 0 ? DType::Int32 : DType::UInt8;
      const Tensors in{cast(awkward_numbers(whole, 1), dtype),
                       cast(awkward_numbers(other, 2), dtype),
                       cast(cast(random_floats(whole, 3, -4, 4), DType::Int32), integers),
                       cast(cast(random_floats(other, 4, -4, 4), DType::Int32), integers)};
      on_every_instruction_set([&] {
        expect_bits_of_interpreter(every_operation, in);
        expect_bits_of_interpreter(many_values, {in[0], in[1]});
      });
    }
  }
}

TEST(CompiledLoops, ReductionsMatchFloat64) {
  const auto reductions = [](const Tensors& in) {
    const Tensor& x = in[0];
    Tensors out;
    for (const Axes& axes : {Axes{2}, Axes{0, 1}, Axes{1}}) {
      const Tensor centred = x - mean(x, axes, true);
      out.insert(out.end(),
                 {sum(x, axes), max(x, axes), min(x * 2, axes), sum(centred * centred, axes),
                  prod(1 + x / 512, axes), sum(where(x < 0, 1, 0), axes),
                  centred / sqrt(variance(x, axes, true) + 1)});
    }
    return out;
  };
  for (const Shape& shape :
       {Shape{3, 50, 8}, {5, 33, 21}, {16, 130, 72}, {1, 3, 4999}, {6, 9, 300}}) {
    const Tensor x = random_floats(shape, 1) + 0.25;
    const Tensors expected = reductions({cast(x, DType::Float64)});
    on_every_instruction_set([&] {
      const Tensors found = compile(reductions, {.device = Device::cpu()})(Tensors{x});
      for (std::size_t k = 0; k < found.size(); ++k)
        EXPECT_LT(reference::relative_error(found[k], expected[k]), 5e-6) << to_string(shape) << k;
    });
  }
}

TEST(CompiledLoops, AMaximumKeepsANanFromAnyPlace) {
  constexpr std::int64_t kSide = 37;
  const Tensor places = arange(kSide);
  const Tensor x =
      where(equal(expand_dims(places, 1), places), std::numeric_limits<double>::quiet_NaN(),
            random_floats({kSide, kSide}, 1));
  on_every_instruction_set([&] {
    const auto extremes = [](const Tensors& in) { return Tensors{max(in[0], 0), min(in[0], 1)}; };
    for (const Tensor& found : compile(extremes, {.device = Device::cpu()})(Tensors{x})) {
      for (const double value : to_doubles(found)) EXPECT_TRUE(std::isnan(value));
    }
  });
}

TEST(CompiledLoops, ShortRowsOfGatheredImagesAreJoined) {
  const Tensor images = cast(random_floats({5, 12, 20, 3}, 1, 0, 255), DType::UInt8);
  const auto prepare = [](const Tensors& in) {
    const Tensor scaled = (cast(gather(in[0], in[1], 0), DType::Float32) - in[2]) * 0.5;
    return Tensors{pad(scaled, {{0, 0}, {1, 2}, {2, 1}, {0, 0}}),
                   slice(scaled, {{}, {}, {.step = -1}})};
  };
  const Tensors in{images, Tensor::from(std::vector<std::int32_t>{4, 0, 2, 2}),
                   random_floats({3}, 2)};
  const std::vector<double> pixels = to_doubles(images), means = to_doubles(in[2]);
  const std::vector<double> order = to_doubles(in[1]);
  const reference::Array scaled =
      reference::generate({4, 12, 20, 3}, [&](const reference::Index& at) {
        const auto image = static_cast<std::int64_t>(order[at[0]]);
        return (pixels[((image * 12 + at[1]) * 20 + at[2]) * 3 + at[3]] - means[at[3]]) * 0.5;
      });
  const Tensors found = compile(prepare, {.device = Device::cpu()})(in);
  EXPECT_TRUE(
      close(found[0], reference::pad(scaled, {{0, 0}, {1, 2}, {2, 1}, {0, 0}}).values, 1e-5));
  EXPECT_TRUE(close(found[1], reference::slice(scaled, {{}, {}, {.step = -1}}).values, 1e-5));
}

}  // namespace
}  // namespace surefit::testing
