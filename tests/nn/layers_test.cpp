// Initializers, layers and Sequential.

#include <algorithm>
#include <cmath>

#include "nn/inspect.h"
#include "support/keras_reference.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

namespace init = initializers;

TEST(Initializers, HaveKerasMomentsAndBounds) {
  struct Case {
    Initializer initializer;
    double mean;
    double stddev;
    double bound;  // From the mean; 0 for none.
  };
  const Shape shape{3, 2, 50, 150};  // fan_in 300, fan_out 900.
  const double cut = 2 / 0.87962566;
  const auto uniform = [](const Initializer& initializer, double variance) {
    return Case{initializer, 0, std::sqrt(variance), std::sqrt(3 * variance)};
  };
  const auto normal = [&](const Initializer& initializer, double variance) {
    return Case{initializer, 0, std::sqrt(variance), cut * std::sqrt(variance)};
  };
  const Case cases[] = {
      uniform("glorot_uniform", 2.0 / 1200),
      normal("GlorotNormal", 2.0 / 1200),
      uniform("he_uniform", 2.0 / 300),
      normal("he_normal", 2.0 / 300),
      uniform("lecun_uniform", 1.0 / 300),
      normal("lecun_normal", 1.0 / 300),
      uniform("random_uniform", 0.0025 / 3),
      {init::VarianceScaling({9, "fan_out", "untruncated_normal"}), 0, 0.1, 0},
      {init::RandomUniform({.minval = 1, .maxval = 3}), 2, 1 / std::sqrt(3), 1},
      {init::RandomNormal({.mean = 1, .stddev = 2}), 1, 2, 0},
      {"truncated_normal", 0, 0.05 * 0.87962566, 0.1},
  };
  random::set_seed(1);
  for (const auto& [initializer, mean, stddev, bound] : cases) {
    SCOPED_TRACE(describe(initializer).class_name);
    const std::vector<double> values = to_doubles(initializer(shape));
    ASSERT_EQ(values.size(), 45000);
    double total = 0;
    double squares = 0;
    double farthest = 0;
    for (const double value : values) {
      total += value;
      squares += (value - mean) * (value - mean);
      farthest = std::max(farthest, std::abs(value - mean));
    }
    EXPECT_NEAR(total / 45000, mean, 0.02 * stddev);
    EXPECT_NEAR(std::sqrt(squares / 45000), stddev, 0.015 * stddev);
    if (bound == 0) {
      EXPECT_GT(farthest, 3 * stddev);
    } else {
      EXPECT_NEAR(farthest, bound * 0.995, bound * 0.0051);
    }
  }
}

TEST(Initializers, FixedValues) {
  EXPECT_TRUE(close(Initializer("zeros")({2}), {0, 0}));
  EXPECT_TRUE(close(Initializer("ones")({2}), {1, 1}));
  EXPECT_TRUE(close(init::Constant(0.25)({1, 2}), {0.25, 0.25}));
  EXPECT_TRUE(close(init::Identity(2)({3, 2}), {2, 0, 0, 2, 0, 0}));
}

TEST(Initializers, OrthogonalAlongTheShorterSide) {
  for (const Shape& shape : {Shape{9, 4}, Shape{4, 9}, Shape{6, 6}, Shape{2, 3, 5}}) {
    const Tensor weights = init::Orthogonal(2, 7)(shape);
    ASSERT_EQ(weights.shape(), shape);
    const std::vector<double> w = to_doubles(weights);
    const std::int64_t columns = shape.back();
    const std::int64_t rows = weights.size() / columns;
    const auto at = [&](auto vector, auto k) {
      return rows < columns ? w[vector * columns + k] : w[k * columns + vector];
    };
    for (int a = 0; a < std::min(rows, columns); ++a) {
      for (int b = 0; b <= a; ++b) {
        double dot = 0;
        for (int k = 0; k < std::max(rows, columns); ++k) dot += at(a, k) * at(b, k);
        EXPECT_NEAR(dot, a == b ? 4 : 0, 1e-5) << to_string(shape);
      }
    }
  }
}

TEST(Initializers, RepeatOnlyWithASeed) {
  const Initializer seeded = init::HeNormal(5);
  EXPECT_TRUE(same(seeded({4, 4}), seeded({4, 4}), 0));
  const Initializer unseeded = init::HeNormal();
  EXPECT_FALSE(same(unseeded({4, 4}), unseeded({4, 4})));
}

TEST(Activations, MatchKeras) {
  const Tensor x = keras("layer/x");
  for (const std::string name :
       {"celu",           "elu",         "exponential", "gelu",       "glu",      "hard_shrink",
        "hard_sigmoid",   "hard_silu",   "hard_tanh",   "leaky_relu", "linear",   "log_sigmoid",
        "log_softmax",    "mish",        "relu",        "relu6",      "selu",     "sigmoid",
        "silu",           "soft_shrink", "softmax",     "softplus",   "softsign", "sparse_plus",
        "sparse_sigmoid", "squareplus",  "tanh",        "tanh_shrink"}) {
    EXPECT_TRUE(same(Activation(name)(x), keras("layer/" + name))) << name;
    EXPECT_TRUE(all(is_nan(Activation(name)(full({1, 2}, NAN)))).item<bool>()) << name;
  }
  EXPECT_TRUE(same(Activation("swish")(x), keras("layer/silu")));
  EXPECT_TRUE(same(ReLU()(x), keras("layer/relu")));
  EXPECT_TRUE(same(ReLU({.max_value = 3, .negative_slope = 0.1, .threshold = 0.5})(x),
                   keras("layer/ReLU")));
  EXPECT_TRUE(same(LeakyReLU()(x), keras("layer/LeakyReLU")));
  EXPECT_TRUE(same(ELU(0.7)(x), keras("layer/ELU")));
  EXPECT_TRUE(same(Softmax(0)(x), keras("layer/Softmax")));
}

TEST(Activations, EluHasAGradientFarFromZero) {
  const Tensor x = Tensor::from<float>({-200, 0, 200});
  GradientTape tape;
  tape.watch(x);
  EXPECT_TRUE(close(tape.gradient(ELU()(x), x), {0, 1, 1}));
}

TEST(Dense, ActsOnTheLastAxisOfUnscaledIntegers) {
  const Dense dense(2, "relu");
  dense.build({kAnySize, 2, 3});
  dense.set_weights(
      {Tensor::from<float>({1, 0, 0, 1, 1, -1}, {3, 2}), Tensor::from<float>({0.5, 0})});
  const Tensor y = dense(Tensor::from<std::uint8_t>({255, 1, 200, 0, 9, 4}, {1, 2, 3}));
  EXPECT_TRUE(same(y, Tensor::from<float>({455.5, 0, 4.5, 5}, {1, 2, 2})));
}

TEST(Dense, CopiesShareWeightsMadeOnFirstUseEvenInATrace) {
  const Dense dense(3, "linear", {.use_bias = false, .kernel_initializer = "ones"});
  EXPECT_FALSE(dense.built());
  const auto call =
      compile([copy = Layer(dense)](const Tensors& x) { return Tensors{copy(x[0])}; });
  EXPECT_TRUE(close(call({ones({1, 4})})[0], {4, 4, 4}));
  EXPECT_TRUE(dense.built());
  EXPECT_EQ(dense.count_params(), 12);
  dense.set_weights({full({4, 3}, 2)});
  EXPECT_TRUE(close(call({ones({1, 4})})[0], {8, 8, 8}));
}

TEST(Dropout, ZeroesAndRescalesOnlyInTraining) {
  const Dropout dropout(0.25, {.seed = 3});
  const Tensor x = full({100, 100}, 3);
  EXPECT_TRUE(same(dropout(x), x, 0));
  const Tensor first = dropout(x, {.training = true});
  const std::vector<double> values = to_doubles(first);
  EXPECT_NEAR(std::ranges::count(values, 0), 2500, 150);
  EXPECT_EQ(std::ranges::count(values, 0) + std::ranges::count(values, 4), 10000);
  EXPECT_FALSE(same(dropout(x, {.training = true}), first));
  EXPECT_TRUE(same(Dropout(0.25, {.seed = 3})(x, {.training = true}), first, 0));
}

TEST(Dropout, SharesItsMaskAlongAxesOfSizeOne) {
  const Dropout dropout(0.5, {.noise_shape = Shape{kAnySize, 1}, .seed = 1});
  const Tensor y = dropout(ones({64, 5}), {.training = true});
  EXPECT_TRUE(same(min(y, 1), max(y, 1), 0));
  EXPECT_TRUE(close(stack({min(y), max(y)}), {0, 2}));
}

TEST(Layers, FlattenAndRescale) {
  const Tensor x = Tensor::from<std::uint8_t>({0, 10, 20, 250}, {1, 2, 2});
  EXPECT_TRUE(same(Flatten()(x), Tensor::from<std::uint8_t>({0, 10, 20, 250}, {1, 4})));
  EXPECT_EQ(Flatten()(ones({5})).shape(), (Shape{5, 1}));
  EXPECT_TRUE(close(Rescaling(2, -1)(x), {-1, 19, 39, 499}));
  EXPECT_TRUE(close(Rescaling({1, 0.1}, {0, 5})(x), {0, 6, 20, 30}));
}

TEST(Sequential, SummaryShowsShapesAndCounts) {
  const Dense hidden(128, "relu", {.name = "hidden"});
  Sequential model({Input({28, 28}), Flatten({.name = "flat"}), hidden}, {.name = "mlp"});
  model.add(Dense(10, "linear", {.name = "head"}));
  hidden.set_trainable(false);
  EXPECT_TRUE(model.built());
  EXPECT_EQ(model.summary(), R"(Model "mlp"
Layer (type)     Output shape    Params
---------------------------------------
flat (Flatten)   [None, 784]          0
hidden (Dense)   [None, 128]    100,480
head (Dense)     [None, 10]       1,290
---------------------------------------
Total params: 101,770
Trainable params: 1,290
Non-trainable params: 100,480
)");
}

TEST(Sequential, WaitsForAShapeThatIsNotKnown) {
  for (const Sequential& model : {Sequential{Dense(2)}, Sequential{Input({kAnySize}), Dense(2)}}) {
    EXPECT_FALSE(model.built());
    EXPECT_TRUE(message_has(model.summary(), {"Total params: ?"}));
    model.build({kAnySize, 7});
    EXPECT_TRUE(message_has(model.summary(), {"[None, 2]", "Total params: 16"}));
  }
}

TEST(Sequential, NestsAndSharesLayers) {
  const Dense twice(1, "linear", {.kernel_initializer = init::Constant(3)});
  const Sequential inner{twice, Activation("relu")};
  const Sequential outer{Input({1}), inner, twice, Dropout(0.5)};
  EXPECT_EQ(outer.weights().size(), 2);
  EXPECT_TRUE(close(outer(Tensor::from<float>({2, -2})), {18, 0}));
  EXPECT_EQ(output_activation(inner), "relu");
  EXPECT_EQ(output_activation(Sequential{Dense(2), Softmax(), Dropout(0.1), Flatten()}), "softmax");
  outer.set_trainable(false);
  EXPECT_TRUE(twice.trainable_weights().empty());
}

TEST(Layers, DescribeThemselvesInKerasTerms) {
  const Description dense = describe(Dense(4, "swish", {.kernel_initializer = "he_normal"}));
  EXPECT_EQ(dense.class_name, "Dense");
  EXPECT_EQ(std::get<std::int64_t>(dense.config.at("units")), 4);
  EXPECT_EQ(std::get<std::string>(dense.config.at("activation")), "silu");
  using Nested = std::shared_ptr<const Description>;
  EXPECT_EQ(std::get<Nested>(dense.config.at("kernel_initializer"))->class_name, "HeNormal");
}

TEST(Layers, RefuseBadArgumentsByName) {
  EXPECT_TRUE(throws<InputError>([] { Dense{0}; }, {"Dense", "units", "0"}));
  EXPECT_TRUE(throws<InputError>([] { Dense(1, "rleu"); }, {"\"rleu\"", "relu, relu6"}));
  EXPECT_TRUE(throws<InputError>([] { Initializer{"xavier"}; }, {"xavier", "glorot_uniform"}));
  EXPECT_TRUE(throws<InputError>([] { Dropout{1.0}; }, {"Dropout", "rate", "got 1"}));
  EXPECT_TRUE(throws<InputError>([] { Dropout{NAN}; }, {"rate"}));
  EXPECT_TRUE(throws<InputError>([] { Input({0, 3}); }, {"positive", "[0, 3]"}));
  EXPECT_TRUE(throws<InputError>([] { init::Orthogonal()({3}); }, {"two axes", "[3]"}));

  const Dense head(2, "linear", {.name = "head"});
  EXPECT_TRUE(throws<InputError>([&] { head(ones({8})); }, {"Dense \"head\"", "[8]"}));
  EXPECT_TRUE(throws<InputError>([&] { head.build({8, kAnySize}); }, {"kernel", "unknown size"}));
  head.build({8, 6});
  EXPECT_TRUE(throws<InputError>(
      [&] {
        head(ones({8, 2, 3}));
      },
      {"built for 6 features", "[8, 2, 3]", "Flatten"}));
  const Tensors before = head.get_weights();
  EXPECT_TRUE(throws<InputError>(
      [&] {
        head.set_weights({ones({6, 2}), ones({3})});
      },
      {"head/bias", "float32[2]", "float32[3]"}));
  EXPECT_TRUE(same(head.get_weights()[0], before[0], 0));

  Sequential model{Input({6}), head};
  EXPECT_TRUE(throws<InputError>([&] { model(ones({4, 5})); }, {"[None, 6]", "[4, 5]"}));
  EXPECT_TRUE(throws<InputError>([&] { model.add(head); }, {"built for 6 features"}));
  EXPECT_TRUE(throws<InputError>([&] { model.add(Input({2})); }, {"first layer"}));
  EXPECT_TRUE(throws<InputError>([&] { model.add(model); }, {"itself"}));
  EXPECT_TRUE(throws<InputError>([&] { model.add(Flatten({.name = "head"})); }, {"two layers"}));
  EXPECT_EQ(model.layers().size(), 1);
}

}  // namespace
}  // namespace surefit::testing
