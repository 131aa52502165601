// Promotion, what float64 cannot check, and the errors for bad operands.

#include <cmath>
#include <limits>

#include "support/testing.h"
#include "surefit/compile.h"
#include "surefit/ops.h"
#include "surefit/variable.h"

namespace surefit::testing {
namespace {

using enum DType;

TEST(Promotion, GivesTheWiderDType) {
  const std::vector<DType> order{Bool, UInt8, Int32, Int64, Float32};
  for (std::size_t i = 0; i < order.size(); ++i) {
    for (std::size_t j = 0; j < order.size(); ++j) {
      const Tensor a = ones({2}, order[i]);
      const Tensor b = ones({}, order[j]);
      EXPECT_TRUE(same(a + b, full({2}, 2, i + j == 0 ? Int32 : order[std::max(i, j)])));
      EXPECT_TRUE(same(a / b, ones({2})));
    }
  }
}

TEST(Promotion, ANumberTakesTheOtherDTypeIfItFits) {
  const Tensor bytes = Tensor::from<std::uint8_t>({255});
  EXPECT_TRUE(same(bytes + 1, Tensor::from<std::uint8_t>({0})));
  EXPECT_TRUE(same(bytes + cast(1, Int32), Tensor::from<std::int32_t>({256})));
  EXPECT_TRUE(same(bytes + 256, Tensor::from<std::int32_t>({511})));
  EXPECT_TRUE(same(-1 * bytes, Tensor::from<std::int32_t>({-255})));
  EXPECT_TRUE(same(bytes * 0.5, Tensor::from<float>({127.5})));
  EXPECT_TRUE(same(bytes < 256, Tensor::from<bool>({true})));
  EXPECT_TRUE(same(ones({1}, Bool) + 1, Tensor::from<std::int32_t>({2})));
  EXPECT_TRUE(same(ones({1}, Int32) + (1LL << 40), Tensor::from<std::int64_t>({(1LL << 40) + 1})));
}

using Precision = DeviceTest;
ON_EACH_DEVICE(Precision);

TEST_P(Precision, Int64KeepsEveryBit) {
  using Longs = std::vector<std::int64_t>;
  constexpr std::int64_t kMax = std::numeric_limits<std::int64_t>::max();
  const auto f = [](const Tensors& x) {
    return Tensors{
        x[0] + 1,     floor_divide(x[0], -1),         mod(x[0], 10), max(x[0]), sum(x[0]),
        argmax(x[0]), equal(x[0], std::int64_t{kMax})};
  };
  const std::vector<Longs> expected{{kMax, -kMax - 1, -kMax},
                                    {1 - kMax, -kMax, -kMax - 1},
                                    {6, 7, 2},
                                    {kMax},
                                    {kMax - 2},
                                    {1},
                                    {0, 1, 0}};
  const Tensors x{Tensor::from(Longs{kMax - 1, kMax, -kMax - 1}).to(device())};
  for (const Tensors& results : {f(x), compile(f)(x)}) {
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_EQ(results[i].to_vector<std::int64_t>(), expected[i]) << "result " << i;
    }
  }
}

TEST_P(Precision, SmallResultsKeepTheirRelativeAccuracy) {
  const auto expect = [](Tensor (*f)(const Tensor&), float x, double expected) {
    EXPECT_NEAR(f(Tensor::from<float>({x}).to(device())).item() / expected, 1, 1e-5) << "at " << x;
  };
  for (const auto f : {sf::expm1, sf::log1p, sf::tanh, sf::sin}) expect(f, 1e-10F, 1e-10);
  for (const auto f : {sf::exp, sigmoid, softplus}) expect(f, -60, std::exp(-60.0));
  expect(erf, 1e-10F, std::erf(1e-10));
}

TEST_P(Precision, LongSumsDoNotDrift) {
  const Tensor tenths = full({1 << 20}, 0.1).to(device());
  EXPECT_TRUE(close(sum(tenths), {0.1 * (1 << 20)}, 1e-4));
  EXPECT_TRUE(close(variance(Tensor::from<float>({10'001, 10'003}).to(device())), {1}));
}

TEST(Tensors, ConvertAndDescribeThemselves) {
  const Tensor x = Tensor::from<float>({1.75, -2, 300, 0}, {2, 2});
  EXPECT_EQ(x.to_vector<std::uint8_t>(), (std::vector<std::uint8_t>{1, 0, 255, 0}));
  EXPECT_EQ(x.to_vector<bool>(), (std::vector{true, true, true, false}));
  EXPECT_TRUE(message_has(to_string(x), {"float32", "[2, 2]", "cpu", "1.75"}));
  const auto memory = std::make_shared<float>(3);
  EXPECT_EQ(Tensor::wrap(memory, {}, Float32).data(), memory.get());
}

TEST(Tensors, ErrorsNameTheOperationAndWhatArrived) {
  const Tensor x = ones({2, 3});
  const Tensor three = Tensor::from<std::int32_t>({3});
  const Variable w(x, "kernel");
  const std::vector<std::pair<std::function<void()>, std::vector<std::string>>> rows{
      {[&] { x + ones({4}); }, {"add", "[2, 3]", "[4]"}},
      {[&] { matmul(x, x); }, {"matmul", "[2, 3]"}},
      {[&] { matmul(x, 2.0); }, {"matmul"}},
      {[&] {
         matmul(ones({2, 1, 1}), ones({3, 1, 1}));
       },
       {"matmul"}},

      {[&] { sum(x, 2); }, {"sum", "axis", "2"}},
      {[&] {
         sum(x, {1, -1});
       },
       {"sum", "axis"}},
      {[&] {
         max(ones({2, 0}), 1);
       },
       {"max", "empty"}},
      {[&] {
         argmax(ones({2, 0}));
       },
       {"argmax", "empty"}},
      {[&] { softmax(x, -3); }, {"softmax", "-3"}},
      {[&] {
         reshape(x, {4, -1});
       },
       {"reshape", "[2, 3]", "[4, -1]"}},
      {[&] {
         reshape(x, {-1, -1});
       },
       {"reshape", "-1"}},
      {[&] {
         reshape(ones({0}), {0, -1});
       },
       {"reshape"}},
      {[&] {
         transpose(x, {0, 0});
       },
       {"transpose"}},
      {[&] { transpose(x, {0}); }, {"transpose"}},
      {[&] { broadcast_to(x, {3}); }, {"broadcast_to", "[2, 3]", "[3]"}},
      {[&] { squeeze(x, 0); }, {"squeeze", "[2, 3]"}},
      {[&] { slice(x, {{.step = 0}}); }, {"slice", "step"}},
      {[&] {
         slice(x, {{}, {}, {}});
       },
       {"slice"}},
      {[&] {
         pad(x, {{1, 1}});
       },
       {"pad"}},
      {[&] {
         pad(x, {{-1, 0}, {0, 0}});
       },
       {"pad"}},
      {[&] { concatenate({}); }, {"concatenate"}},
      {[&] {
         concatenate({x, ones({2, 4})});
       },
       {"concatenate", "[2, 3]", "[2, 4]"}},
      {[&] {
         stack({x, ones({3})});
       },
       {"stack", "[2, 3]", "[3]"}},
      {[&] { split(x, 2, 1); }, {"split", "3", "2"}},
      {[&] { split(x, 0); }, {"split"}},
      {[&] { gather(x, x); }, {"gather", "float32"}},
      {[&] { gather(x, three, 1); }, {"index", "out of range", "gather"}},
      {[&] {
         gather(ones({0, 3}), three);
       },
       {"gather"}},
      {[&] { gather(x, Tensor::from<std::int64_t>({1LL << 32})); }, {"index"}},
      {[&] { take_along_axis(x, three, 0); }, {"take_along_axis"}},
      {[&] { scatter_add(x, three, 1.0); }, {"index", "out of range", "scatter_add"}},
      {[&] { scatter_add(x, arange(2), ones({5})); }, {"scatter_add", "[5]"}},
      {[&] { one_hot(x, 3); }, {"one_hot", "float32"}},
      {[&] {
         zeros({2, -3});
       },
       {"-3"}},
      {[&] {
         zeros({1LL << 40, 1LL << 40});
       },
       {"elements"}},
      {[&] { x.item(); }, {"[2, 3]"}},
      {[&] { x.dim(2); }, {"axis"}},
      {[&] {
         Tensor::from<float>({1, 2}, {3});
       },
       {"[3]"}},
      {[&] { x + Tensor(); }, {}},
      {[&] { w.assign(ones({3})); }, {"kernel", "[2, 3]", "[3]"}},
      {[&] {
         w.assign(ones({2, 3}, Int32));
       },
       {"kernel", "float32", "int32"}},
      {[&] { parse_dtype("float8"); }, {"float8"}},
      {[&] { Device::parse("gpu:x"); }, {"gpu:x"}},
  };
  for (std::size_t i = 0; i < rows.size(); ++i) {
    EXPECT_TRUE(throws<InputError>(rows[i].first, rows[i].second)) << "row " << i;
  }
}

}  // namespace
}  // namespace surefit::testing
