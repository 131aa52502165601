// Model::fit, evaluate and predict.

#include <cmath>

#include "support/keras_reference.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

struct Data {
  Tensor x;
  Tensor y;
};

/// uint8 images of noise, in which the row that the label names is brighter.
Data bright_rows(int count, std::uint32_t seed) {
  std::vector<std::uint8_t> pixels =
      random_floats({count, 12}, seed, 0, 128).to_vector<std::uint8_t>();
  std::vector<std::uint8_t> labels =
      random_floats({count}, seed + 1, 0, 2.999).to_vector<std::uint8_t>();
  for (int i = 0; i < count * 12; ++i) pixels[i] += i % 12 / 4 == labels[i / 12] ? 120 : 0;
  return {Tensor::from(pixels, {count, 3, 4}), Tensor::from(labels)};
}

Sequential classifier() {
  Sequential model{Flatten(), Rescaling(1.0 / 255), Dense(16, "relu"), Dropout(0.2),
                   Dense(3, "softmax")};
  model.compile({.optimizer = Adam({.learning_rate = 0.02}),
                 .loss = "sparse_categorical_crossentropy",
                 .metrics = {"accuracy"}});
  return model;
}

class Fit : public DeviceTest {
 protected:
  static FitOptions here(FitOptions options) {
    options.device = to_string(device());
    options.verbose = false;
    return options;
  }

  /// Repeats a run of tests/data/make_keras_reference.py.
  static void expect_keras(const std::string& run, std::int64_t units,
                           const std::string& activation, const Loss& loss,
                           const Optimizer& optimizer) {
    const auto expected = [&](const std::string& name) { return keras("fit/" + run + "/" + name); };
    constexpr double kTolerance = 5e-5;
    Sequential model{Input({4}), Dense(5, "tanh"), Dense(units, activation)};
    model.set_weights(
        {expected("before/0"), expected("before/1"), expected("before/2"), expected("before/3")});
    model.compile({optimizer, loss, {"accuracy"}});

    const Tensor x = keras("fit/x");
    const Tensor y = expected("y");
    const History history = model.fit(x, y,
                                      here({.epochs = 3,
                                            .batch_size = 5,
                                            .validation_split = 0.25,
                                            .shuffle = false,
                                            .tf32 = false}));
    EXPECT_EQ(history.metrics.size(), 4);
    for (const auto& [name, values] : history.metrics) {
      EXPECT_TRUE(close(expected(name), values, kTolerance)) << name;
    }
    const Tensors weights = model.get_weights();
    for (int i = 0; i < 4; ++i) {
      EXPECT_TRUE(same(weights[i], expected("after/" + std::to_string(i)), kTolerance)) << i;
    }
    std::vector<double> state;
    for (const Variable& variable : optimizer.variables()) {
      for (const double value : to_doubles(variable)) state.push_back(value);
    }
    EXPECT_TRUE(close(expected("optimizer"), state, kTolerance));

    const Logs logs = model.evaluate(x, y, {.batch_size = 5});
    EXPECT_TRUE(close(expected("evaluate"), {logs.at("loss"), logs.at("accuracy")}, kTolerance));
    EXPECT_TRUE(same(model.predict(x, {.batch_size = 7}), expected("predict"), kTolerance));
  }
};
ON_EACH_DEVICE(Fit);

TEST_P(Fit, MatchesKerasWithSparseLabelsAndAdam) {
  expect_keras("sparse_adam", 3, "linear", SparseCategoricalCrossentropy({.from_logits = true}),
               Adam({.learning_rate = 0.05}));
}

TEST_P(Fit, MatchesKerasWithOneHotLabelsAndMomentum) {
  expect_keras("categorical_momentum", 3, "softmax", "categorical_crossentropy", SGD({0.1, 0.9}));
}

TEST_P(Fit, MatchesKerasWithBinaryLabelsAndNesterov) {
  expect_keras("binary_nesterov", 1, "sigmoid", "binary_crossentropy", SGD({0.1, 0.8, true}));
}

TEST_P(Fit, MatchesKerasWithSquaredErrorAndAmsgrad) {
  expect_keras("mse_amsgrad", 1, "linear", "mse", Adam({0.05, 0.8, 0.6, 1e-3, true}));
}

TEST_P(Fit, MatchesKerasWithASummedLoss) {
  expect_keras("summed_sgd", 3, "linear", MeanSquaredError({.reduction = Reduction::Sum}), "sgd");
}

TEST_P(Fit, LearnsFromBytesAndKeepsItsRecord) {
  random::set_seed(1);
  const auto [x, y] = bright_rows(500, 1);
  const auto [x_test, y_test] = bright_rows(100, 3);
  Sequential model = classifier();
  const History history = model.fit(
      x, y, here({.epochs = 6, .validation_data = ValidationData{x_test, y_test}, .tf32 = false}));

  EXPECT_LT(history.metrics.at("loss").back(), history.metrics.at("loss").front() / 3);
  EXPECT_GT(history.metrics.at("val_accuracy").back(), 0.97);
  EXPECT_EQ(history.device, device());
  EXPECT_EQ(model.weights()[0].device(), device());
  EXPECT_EQ(history.steps_per_epoch, 16);
  EXPECT_EQ(history.epoch_seconds.size(), 6);
  EXPECT_TRUE(history.findings.empty());
  EXPECT_EQ(model.setup().optimizer.iterations(), 96);
  EXPECT_NEAR(model.evaluate(x_test, y_test).at("loss"), history.metrics.at("val_loss").back(),
              1e-5);
}

TEST_P(Fit, RepeatsBitForBitWithTheSameSeed) {
  const Data data = bright_rows(100, 1);
  const auto run = [&](std::uint64_t seed, const Tensor& x) {
    random::set_seed(seed);
    Sequential model = classifier();
    const History history = model.fit(x, data.y, here({.epochs = 3}));
    return std::pair(history.metrics, to_doubles(model.get_weights()[0]));
  };
  const auto first = run(7, data.x);
  EXPECT_EQ(run(7, data.x.to(device())), first);
  EXPECT_NE(run(8, data.x), first);
}

TEST_P(Fit, TwoCallsTrainLikeOne) {
  const Data data = bright_rows(50, 1);
  const auto run = [&](int calls) {
    random::set_seed(1);
    Sequential model = classifier();
    for (int call = 0; call < calls; ++call) {
      model.fit(data.x, data.y, here({.epochs = 4 / calls, .shuffle = false}));
      model.evaluate(data.x, data.y);
    }
    return model.predict(data.x);
  };
  EXPECT_TRUE(same(run(2), run(1), 0));
}

TEST_P(Fit, LeavesFrozenLayersAlone) {
  const auto [x, y] = bright_rows(20, 1);
  Sequential model = classifier();
  model.build(x.shape());
  model.layers()[2].set_trainable(false);
  const Tensors before = model.get_weights();
  model.fit(x, y, here({.batch_size = 1000}));
  EXPECT_TRUE(same(model.get_weights()[0], before[0], 0));
  EXPECT_FALSE(same(model.get_weights()[2], before[2]));
}

TEST_P(Fit, PredictSeesNewDataWeightsLayersAndDevices) {
  const Dense dense(1, "linear", {.use_bias = false, .kernel_initializer = "ones"});
  Sequential inner{dense};
  const Sequential model{inner, Dropout(0.5)};
  const InferenceOptions options{.batch_size = 2, .device = to_string(device())};
  const Tensor x = Tensor::from<float>({1, 2, 3, 4, 5}, {5, 1});
  EXPECT_TRUE(close(model.predict(x, options), {1, 2, 3, 4, 5}));
  EXPECT_TRUE(close(model.predict((-x).to(device()), options), {-1, -2, -3, -4, -5}));
  dense.set_weights({full({1, 1}, 2)});
  EXPECT_TRUE(close(model.predict(x, options), {2, 4, 6, 8, 10}));
  inner.add(Rescaling(1, 1));
  EXPECT_TRUE(close(model.predict(x, options), {3, 5, 7, 9, 11}));
  EXPECT_TRUE(close(model.predict(x, {.device = "cpu"}), {3, 5, 7, 9, 11}));
  EXPECT_EQ(model.predict(x, options).device(), Device::cpu());
}

TEST_P(Fit, StopsWhenTheLossIsNoLongerFinite) {
  Sequential model{Dense(1, "linear", {.kernel_initializer = "ones"})};
  model.compile({.optimizer = SGD({.learning_rate = 100}), .loss = "mse"});
  try {
    model.fit(ones({4, 2}), zeros({4}), here({.epochs = 100}));
    FAIL() << "nothing was thrown";
  } catch (const TrainingError& error) {
    // The residual starts at 2 and grows 599-fold a step: its square overflows in the eighth.
    EXPECT_TRUE(message_has(error.what(), {"epoch 8", "learning rate"}));
    EXPECT_EQ(error.history().metrics.at("loss").size(), 7);
    ASSERT_EQ(error.history().findings.size(), 1);
    EXPECT_EQ(error.history().findings[0].id, "non-finite");
    EXPECT_EQ(error.history().findings[0].severity, Severity::Error);
  }
}

TEST_P(Fit, WarnsOnceOfAValidationLossThatIsNotFinite) {
  Sequential model{Dense(1)};
  model.compile({.loss = "mse"});
  const History history = model.fit(Tensor::from<float>({1, 2, 3, NAN}, {4, 1}), zeros({4}),
                                    here({.epochs = 3, .validation_split = 0.25}));
  ASSERT_EQ(history.findings.size(), 1);
  EXPECT_EQ(history.findings[0].severity, Severity::Warning);
  EXPECT_TRUE(message_has(history.findings[0].message, {"validation loss is NaN"}));
}

TEST_P(Fit, RefusesBadInputBeforeTheFirstStep) {
  Sequential model = classifier();
  const Tensor x = ones({4, 12});
  const Tensor y = zeros({4});
  const auto refused = [&](const Tensor& inputs, const Tensor& labels, const FitOptions& options,
                           const std::vector<std::string>& parts) {
    return throws<InputError>([&] { model.fit(inputs, labels, here(options)); }, parts);
  };
  const Tensor stray = Tensor::from<std::int64_t>({0, 1, 3, 2}).to(device());
  EXPECT_TRUE(refused(x, stray, {}, {"row 2 is 3", "0 to 2"}));
  EXPECT_TRUE(refused(x, full({4}, 0.5), {}, {"row 0 is 0.5", "whole number"}));
  EXPECT_TRUE(refused(x, zeros({4, 3}), {}, {"one-hot"}));
  EXPECT_TRUE(refused(x, zeros({5}), {}, {"x has 4 rows but y has 5"}));
  EXPECT_TRUE(refused(zeros({0, 12}), zeros({0}), {}, {"x has no rows"}));
  EXPECT_TRUE(refused(x, Tensor(), {}, {"y is an undefined tensor"}));
  EXPECT_TRUE(refused(ones({4, 9}), y, {}, {"built for 12 features", "[4, 9]"}));
  EXPECT_TRUE(refused(x, y, {.epochs = -1}, {"epochs", "-1"}));
  EXPECT_TRUE(refused(x, y, {.batch_size = 0}, {"batch_size", "0"}));
  EXPECT_TRUE(refused(x, y, {.validation_split = 1}, {"validation_split", "below 1"}));
  EXPECT_TRUE(refused(x, y, {.validation_split = 0.9}, {"none for training"}));
  EXPECT_TRUE(refused(x, y, {.validation_data = {{x, stray}}}, {"validation_data", "row 2"}));
  EXPECT_TRUE(refused(x, y, {.validation_split = 0.5, .validation_data = {{x, y}}}, {"not both"}));
  EXPECT_TRUE(throws<InputError>([&] { model.evaluate(x, stray); }, {"row 2 is 3"}));
  model.set_trainable(false);
  EXPECT_TRUE(refused(x, y, {}, {"no trainable weights"}));
  EXPECT_EQ(model.setup().optimizer.iterations(), 0);
}

TEST(Compile, RefusesWhatCannotTrain) {
  Sequential model{Dense(1)};
  EXPECT_TRUE(throws<InputError>([&] { model.fit(ones({2, 1}), ones({2})); }, {"call compile"}));
  EXPECT_TRUE(throws<InputError>([&] { model.compile({}); }, {"needs a loss"}));
  EXPECT_TRUE(throws<InputError>(
      [&] { model.compile({.loss = MeanSquaredError({.reduction = Reduction::None})}); },
      {"Reduction::Mean"}));
  EXPECT_TRUE(throws<InputError>(
      [&] {
        model.compile({.loss = "mse", .metrics = {"acc", "acc"}});
      },
      {"two results", "acc"}));
}

}  // namespace
}  // namespace surefit::testing

TEST(Example, ThreeLinesTrainAModel) {
  const sf::Tensor x = sf::testing::random_floats({20, 8}, 1);
  const sf::Tensor y = sf::zeros({20});
  // clang-format off
  sf::Sequential model{sf::Dense(128, "relu"), sf::Dropout(0.3), sf::Dense(10)};
  model.compile({.optimizer = sf::Adam(), .loss = sf::SparseCategoricalCrossentropy({.from_logits = true})});
  sf::History history = model.fit(x, y, {.epochs = 50, .batch_size = 128, .validation_split = 0.2});
  // clang-format on
  EXPECT_LT(history.metrics.at("val_loss").back(), history.metrics.at("val_loss").front());
}
