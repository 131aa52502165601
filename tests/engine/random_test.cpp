#include "surefit/random.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "engine/reference.h"
#include "support/testing.h"
#include "surefit/compile.h"
#include "surefit/ops.h"

namespace surefit::testing {
namespace {

constexpr std::int64_t kDraws = 40'000;

/// Kolmogorov and Smirnov's test, which a true sample fails once in a thousand seeds.
void expect_distribution(const Tensor& sample, double low, double high,
                         const std::function<double(double)>& cumulative) {
  std::vector<double> values = to_doubles(sample);
  ASSERT_TRUE(std::ranges::all_of(values, [&](double x) { return low <= x && x < high; }));
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  double gap = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    gap = std::max(gap, std::abs(cumulative(values[i]) - static_cast<double>(i) / count));
  }
  EXPECT_LT(gap, 1.95 / std::sqrt(count));
}

/// Pearson's test that all `kinds` of outcome are equally likely, at five standard deviations.
template <class Outcome>
void expect_even(const std::map<Outcome, int>& counts, int kinds) {
  ASSERT_EQ(counts.size(), kinds);
  double expected = 0;
  for (const auto& entry : counts) expected += static_cast<double>(entry.second) / kinds;
  double statistic = 0;
  for (const auto& entry : counts) statistic += std::pow(entry.second - expected, 2) / expected;
  EXPECT_LT(statistic, kinds + 5 * std::sqrt(2.0 * kinds));
}

double normal_cumulative(double z) { return std::erfc(-z / std::numbers::sqrt2) / 2; }

// The answers are from the kat_vectors file of D. E. Shaw Research's Random123. The table of
// operation cases compares `bits` with the reference for other keys.
TEST(Random, PhiloxGivesThePublishedAnswers) {
  using Words = std::array<std::uint32_t, 4>;
  const Words for_zeros{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8};
  EXPECT_EQ(reference::philox({}, {}), for_zeros);
  EXPECT_EQ(
      reference::philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, {0xa4093822, 0x299f31d0}),
      (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
  EXPECT_EQ(random::bits(random::key(0), {2, 2}).to_vector<std::int32_t>(),
            std::vector<std::int32_t>(for_zeros.begin(), for_zeros.end()));
  EXPECT_TRUE(same(random::key(0xffffffff00000007), Tensor::from<std::int32_t>({7, -1})));
}

TEST(Random, FloatsFollowTheirDistributions) {
  expect_distribution(random::uniform(random::key(1), {kDraws}, -1, 3), -1, 3,
                      [](double x) { return (x + 1) / 4; });
  expect_distribution(random::normal(random::key(2), {kDraws}, 1, 3), -20, 22,
                      [](double x) { return normal_cumulative((x - 1) / 3); });
  expect_distribution(random::truncated_normal(random::key(3), {kDraws}, 1, 3), -5, 7.00001,
                      [](double x) {
                        const double tail = normal_cumulative(-2);
                        return (normal_cumulative((x - 1) / 3) - tail) / (1 - 2 * tail);
                      });
}

TEST(Random, UniformNeverRoundsUpToItsUpperBound) {
  EXPECT_LT(max(random::uniform(random::key(4), {kDraws}, 1e6, 1e6 + 1)).item(), 1e6 + 1);
}

TEST(Random, BernoulliHasItsProbability) {
  for (const double p : {0.0, 0.01, 0.3, 0.7, 1.0}) {
    const Tensor draws = random::bernoulli(random::key(5), {kDraws}, p);
    EXPECT_EQ(draws.dtype(), DType::Bool);
    EXPECT_NEAR(sum(draws).item(), p * kDraws, 4 * std::sqrt(p * (1 - p) * kDraws));
  }
}

TEST(Random, IntegersCoverTheirRangeEvenly) {
  std::map<int, int> counts;
  for (const int x : random::integers(random::key(6), {kDraws}, -3, 10).to_vector<int>())
    ++counts[x];
  expect_even(counts, 13);
  EXPECT_EQ(counts.begin()->first, -3);
  EXPECT_EQ(counts.rbegin()->first, 9);
  expect_distribution(random::integers(random::key(7), {kDraws}, -1'500'000'000, 1'500'000'000),
                      -1.5e9, 1.5e9, [](double x) { return x / 3e9 + 0.5; });
}

TEST(Random, EveryOrderIsAsLikely) {
  const random::Generator generator(8);
  const CompiledFunction shuffle = compile(
      [&](const Tensors&) {
        const Tensor key = generator.next();
        return Tensors{random::permutation(key, 4), random::permutation(key, 21)};
      },
      {.device = Device::cpu()});
  std::map<std::vector<int>, int> orders;
  std::map<std::pair<int, int>, int> places;
  std::map<std::pair<int, int>, int> neighbours;
  for (int round = 0; round < 4000; ++round) {
    const Tensors drawn = shuffle();
    ++orders[drawn[0].to_vector<int>()];
    const std::vector<int> order = drawn[1].to_vector<int>();
    for (int i = 0; i < 21; ++i) ++places[{i, order[i]}];
    for (int i = 1; i < 21; ++i) ++neighbours[{order[i - 1], order[i]}];
  }
  expect_even(orders, 24);
  expect_even(places, 21 * 21);
  expect_even(neighbours, 21 * 20);
}

TEST(Random, SeedsRepeat) {
  const auto first_keys = [](std::uint64_t seed) {
    random::set_seed(seed);
    return std::vector{to_doubles(random::Generator().next()),
                       to_doubles(random::Generator().next())};
  };
  const auto keys = first_keys(1);
  EXPECT_EQ(keys, first_keys(1));
  EXPECT_NE(keys, first_keys(2));
  EXPECT_NE(keys[0], keys[1]);
}

TEST(Random, RefusesBadArguments) {
  const Tensor key = random::key(0);
  EXPECT_TRUE(throws<InputError>([] { random::bits(ones({3}), {4}); }, {"key", "float32[3]"}));
  EXPECT_TRUE(throws<InputError>([&] { random::bernoulli(key, {4}, 1.5); }, {"1.5"}));
  EXPECT_THROW(random::bernoulli(key, {4}, NAN), InputError);
  EXPECT_THROW(random::integers(key, {4}, 5, 5), InputError);
  EXPECT_THROW(random::uniform(key, {4}, 1, 0), InputError);
  EXPECT_THROW(random::permutation(key, -1), InputError);
}

TEST(Random, TheGpuDrawsWhatTheCpuDoes) {
  SKIP_WITHOUT_GPU();
  const auto draw = [](const Tensors& key) {
    return Tensors{random::bits(key[0], {33, 31}),
                   random::uniform(key[0], {1001}),
                   random::bernoulli(key[0], {128, 128}, 0.3),
                   random::integers(key[0], {77}, -5, 99),
                   random::permutation(key[0], 60'000),
                   random::normal(key[0], {1001}),
                   random::truncated_normal(key[0], {1001})};
  };
  const Tensor key = random::key(0x123456789abcdef);
  const Tensors expected = draw({key});
  for (const Tensors& actual :
       {draw({key.to(Device::gpu())}), compile(draw, {.device = Device::gpu()})({key})}) {
    // The normal draws pass through logarithms, whose last bit differs between devices.
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(same(actual[i], expected[i], i < 5 ? 0 : 1e-5)) << "draw " << i;
    }
  }
}

}  // namespace
}  // namespace surefit::testing
