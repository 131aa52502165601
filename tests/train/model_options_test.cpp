// What a program says about its model and its fit is obeyed, refused or pointed out.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "support/files.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

bool has_finding(const History& history, const std::string& id) {
  return std::ranges::count(history.findings, id, &Finding::id) > 0;
}

/// Its output is its one input, before the activation.
Sequential passing_on(const std::string& activation = "linear") {
  return Sequential{Input({1}), Dense(1, activation, {.kernel_initializer = "ones"})};
}

TEST(ModelOptions, ThatWouldHaveNoEffectAreNamed) {
  Sequential model{Input({2}), Dense(3, "softmax")};
  model.compile({.loss = "sparse_categorical_crossentropy"});
  const Tensor x = random_floats({4, 2}, 1);
  const Tensor y = Tensor::from<std::int32_t>({0, 1, 0, 1});
  const auto ignores = [&](const Dataset& data, FitOptions options) {
    options.device = "cpu";
    options.verbose = false;
    return has_finding(model.fit(data, options), "option-ignored");
  };
  const Dataset data = Dataset::from(x, y);
  EXPECT_FALSE(ignores(data, {.batch_size = 2, .class_weight = {{1, 3}, {2, 5}}}));
  EXPECT_FALSE(ignores(data.batch(2).shuffle(1), {}));
  EXPECT_TRUE(ignores(data, {.class_weight = {{2, 5}}}));
  EXPECT_TRUE(ignores(data, {.epochs = 2, .initial_epoch = 5}));
  EXPECT_TRUE(ignores(data, {.checkpoint_seconds = 5}));
  EXPECT_TRUE(ignores(data.batch(2), {.batch_size = 4}));
  EXPECT_TRUE(ignores(data.shuffle(1), {.shuffle = false}));

  Sequential line = passing_on();
  line.compile({.loss = "mse"});
  EXPECT_TRUE(throws<InputError>(
      [&] {
        line.fit(ones({2, 1}), Tensor::from<float>({20, 30}), {.class_weight = {{1, 2}}});
      },
      {"class_weight", "sample_weight"}));
}

TEST(ModelOptions, MetricsOfProbabilitiesGetThemFromLogits) {
  Sequential model = passing_on();
  model.compile({.loss = BinaryCrossentropy({.from_logits = true}),
                 .metrics = {"accuracy", "binary_accuracy", "precision", "recall", "auc", "bce",
                             metrics::BinaryAccuracy(0, "at_zero")}});
  const Logs logs = model.evaluate(Tensor::from<float>({-2, -1, 0.2, 0.3}, {4, 1}),
                                   Tensor::from<float>({0, 1, 1, 1}));
  for (const char* name : {"accuracy", "binary_accuracy", "at_zero"})
    EXPECT_EQ(logs.at(name), 0.75);
  EXPECT_EQ(logs.at("precision"), 1);
  EXPECT_NEAR(logs.at("recall"), 2.0 / 3, 1e-6);
  EXPECT_NEAR(logs.at("auc"), 1, 1e-6);
  EXPECT_NEAR(logs.at("bce"), logs.at("loss"), 1e-6);
}

TEST(ModelOptions, AFrozenAttentionLayerWarnsUntilItsWeightsAreSet) {
  const MultiHeadAttention attention(2, 2);
  Sequential model{Input({3, 4}), attention, Flatten(), Dense(1)};
  attention.set_trainable(false);
  model.compile({.loss = "mse"});
  const auto warns = [&] {
    return has_finding(model.fit(random_floats({4, 3, 4}, 1), random_floats({4}, 2),
                                 {.device = "cpu", .verbose = false}),
                       "frozen-random-weights");
  };
  EXPECT_TRUE(warns());
  attention.set_weights(attention.get_weights());
  EXPECT_FALSE(warns());
}

TEST(ModelOptions, PredictingWithModelJsonAloneWarns) {
  const ScratchFolder folder;
  const std::string path =
      folder.write("m.json", sequential_json(R"({"class_name": "Dense", "config": {"units": 2}})"));
  const auto printed_by = [](const Model& model) {
    ::testing::internal::CaptureStderr();
    model.predict(ones({1, 3}), {.device = "cpu"});
    return ::testing::internal::GetCapturedStderr();
  };
  EXPECT_TRUE(message_has(printed_by(load_model(path)), {"untrained-weights", "m.json"}));
  const Model loaded = load_model(path);
  loaded.build({1, 3});
  loaded.set_weights({ones({3, 2}), ones({2})});
  EXPECT_EQ(printed_by(loaded), "");
}

/// A functional model of one call, with these keyword arguments.
std::string one_call(const std::string& class_name, const std::string& config,
                     const std::string& keywords) {
  return R"({"class_name": "Functional", "config": {"layers": [
      {"class_name": "InputLayer", "name": "x", "config": {"name": "x", "batch_shape": [null, 2, 50, 1]}},
      {"class_name": ")" +
         class_name + R"(", "name": "y", "config": {"name": "y")" + config +
         R"(}, "inbound_nodes": [{"args": [{"class_name": "__keras_tensor__",
      "config": {"keras_history": ["x", 0, 0]}}], "kwargs": )" +
         keywords + R"(}]}], "input_layers": ["x", 0, 0], "output_layers": ["y", 0, 0]}})";
}

TEST(ModelOptions, ACallsTrainingArgumentHoldsUnlessItIsKerassDefault) {
  const ScratchFolder folder;
  const auto saved_again = [&](const std::string& text) {
    load_model(folder.write("m.json", text)).save(folder.path() + "/m.keras");
    return load_model(folder.path() + "/m.keras");
  };
  const Tensor x = random_floats({16, 2, 50, 1}, 1, 1, 2);
  const std::string on = R"({"training": true})";
  const std::string off = R"({"training": false})";

  const Model always = saved_again(one_call("Dropout", R"(, "rate": 0.5)", on));
  EXPECT_NEAR(mean(cast(equal(always.predict(x), 0), DType::Float32)).item(), 0.5, 0.1);
  EXPECT_FALSE(same(always.predict(x), always.predict(x)));
  EXPECT_FALSE(
      same(saved_again(one_call("Dropout", R"(, "rate": 0.5)", off))(x, {.training = true}), x));
  EXPECT_TRUE(same(saved_again(one_call("RandomFlip", "", on)).predict(x), x));
  EXPECT_TRUE(same(saved_again(one_call("RandomFlip", "", off))(x, {.training = true}), x));

  const Model given = saved_again(one_call("Dropout", R"(, "rate": 0.5)", R"({"training": 0})"));
  EXPECT_TRUE(same(given(x, {.training = true}), x));

  Model never = saved_again(one_call("BatchNormalization", "", off));
  never.compile({.loss = "mse"});
  never.fit(x, x, {.device = "cpu", .verbose = false});
  EXPECT_TRUE(close(never.get_weights()[2], {0}, 0));
}

TEST(ModelOptions, WhatIsExcludedFromWeightDecayStaysSoInASavedModel) {
  const ScratchFolder folder;
  Sequential model{Input({1}), Dense(1, "linear", {.kernel_initializer = "ones"}),
                   Dense(1, "linear", {.kernel_initializer = "ones", .bias_initializer = "ones"})};
  const SGD optimizer({.learning_rate = 0.5, .weight_decay = 0.5});
  optimizer.exclude_from_weight_decay({model.weights()[0]}, {"bias"});
  model.compile({.optimizer = optimizer, .loss = "mse"});
  model.save(folder.path() + "/m.keras");
  Model loaded = load_model(folder.path() + "/m.keras");
  // The model is exact for this sample, so only the decay moves a weight.
  loaded.fit(ones({1, 1}), full({1, 1}, 2.0), {.device = "cpu", .verbose = false});
  const std::array expected{1.0, 0.0, 0.75, 1.0};
  for (std::size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(close(loaded.get_weights()[i], {expected[i]})) << i;
}

TEST(ModelOptions, MixedPrecisionKeepsConfidentLossesIdsAndLongMeans) {
  for (Sequential model : {passing_on("sigmoid"), Sequential{passing_on(), Activation("sigmoid")},
                           Sequential{Input({1}), Reshape({1, 1}),
                                      Conv1D(1, 1, "sigmoid", {.kernel_initializer = "ones"})}}) {
    model.set_dtype_policy("mixed_bfloat16");
    model.compile({.optimizer = SGD({1}), .loss = "binary_crossentropy"});
    const History history =
        model.fit(full({1, 1}, 24.0), zeros({1, 1}), {.device = "cpu", .verbose = false});
    EXPECT_NEAR(history.metrics.at("loss")[0], 24, 1e-3);
    EXPECT_TRUE(close(model.get_weights()[1], {-1}, 1e-2));
  }

  constexpr std::int64_t kSteps = 70'000;
  const Embedding table(1002, 1, {.mask_zero = true});
  Sequential pooled{Input({kSteps, 1}), Flatten(), table, GlobalAveragePooling1D()};
  pooled.set_dtype_policy("mixed_bfloat16");
  table.set_weights({reshape(one_hot(Tensor::from<std::int32_t>({1001}), 1002), {1002, 1})});
  EXPECT_TRUE(close(pooled.predict(full({1, kSteps, 1}, 1001.0), {.device = "cpu"}), {1}));
}

TEST(ModelOptions, ClippingLeavesAGradientOfZero) {
  for (const SGD& optimizer : {SGD({.clipnorm = 1}), SGD({.global_clipnorm = 1})}) {
    const Variable weight(ones({3}));
    optimizer.apply({zeros({3})}, {weight});
    EXPECT_TRUE(close(weight, {1, 1, 1}, 0));
  }
}

TEST(ModelOptions, AVerboseFitOutlivesTheReaderOfItsProgress) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const int terminal = dup(STDERR_FILENO);
  dup2(ends[1], STDERR_FILENO);
  for (const int end : ends) ::close(end);
  Sequential model = passing_on();
  model.compile({.loss = "mse"});
  const History history =
      model.fit(ones({1, 1}), zeros({1, 1}), {.epochs = 3, .device = "cpu", .profile = true});
  dup2(terminal, STDERR_FILENO);
  ::close(terminal);
  std::clearerr(stderr);
  EXPECT_EQ(history.epoch_seconds.size(), 3);
}

}  // namespace
}  // namespace surefit::testing
