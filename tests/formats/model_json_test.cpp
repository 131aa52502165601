#include <random>

#include "io/array.h"
#include "io/zip.h"
#include "keras/model_file.h"
#include "nn/inspect.h"
#include "support/files.h"
#include "support/testing.h"
#include "surefit/files.h"

namespace surefit::testing {
namespace {

using Parts = std::vector<std::string>;

constexpr const char* kEveryLayer = "tests/formats/files/every_layer.json";
constexpr const char* kDense = R"({"class_name": "Dense", "config": {"units": 2}})";

Tensor from_keras(const std::string& name) {
  return read_array(*open_zip_member("tests/formats/files/every_layer.npz", name + ".npy"));
}

std::string dense_with(const std::string& options) {
  return sequential_json(R"({"class_name": "Dense", "config": {"units": 2, )" + options + "}}");
}

class ModelJson : public ::testing::Test {
 protected:
  Model load(const std::string& text) const { return load_model(folder.write("model.json", text)); }
  ::testing::AssertionResult refused(const std::string& text, Parts parts) const {
    parts.push_back(folder.path() + "/model.json: ");
    return throws<InputError>([&] { load(text); }, parts);
  }
  ScratchFolder folder;
};

TEST_F(ModelJson, PredictsAsKerasDoesWithItsWeights) {
  const Model model = load_model(kEveryLayer);
  Tensors weights(7);
  for (int i = 0; i < 7; ++i) weights[i] = from_keras(fmt::format("weight_{}", i));
  model.set_weights(weights);
  EXPECT_TRUE(same(model.predict(from_keras("x"), {.device = "cpu"}), from_keras("y")));
}

TEST_F(ModelJson, KeepsTheOptionsThatPredictionsDoNotShow) {
  const Model model = load_model(kEveryLayer);
  const std::vector<Layer> layers = model.layers();
  EXPECT_EQ(model.name(), "every_layer");
  EXPECT_EQ(layers[2].name(), "frozen");
  EXPECT_EQ(model.trainable_weights().size(), 5);
  EXPECT_TRUE(close(layers[5].get_weights()[1], std::vector(5, 0.5)));

  auto dropout = describe(layers[3]).config;
  EXPECT_EQ(std::get<double>(dropout["rate"]), 0.25);
  EXPECT_EQ(std::get<std::int64_t>(dropout["seed"]), 3);
  EXPECT_EQ(std::get<Shape>(dropout["noise_shape"]), (Shape{kAnySize, 1}));

  const TrainingSetup& setup = model.setup();
  auto optimizer = describe(setup.optimizer).config;
  EXPECT_EQ(setup.optimizer.learning_rate(), 0.125);
  EXPECT_EQ(std::get<double>(optimizer["momentum"]), 0.5);
  EXPECT_TRUE(std::get<bool>(optimizer["nesterov"]));
  EXPECT_EQ(std::get<std::string>(describe(setup.loss).config["reduction"]), "sum");
  ASSERT_EQ(setup.metrics.size(), 2);
  EXPECT_EQ(setup.metrics[1].name(), "entropy");
}

TEST_F(ModelJson, DefaultsMayBeLeftOut) {
  const Model model = load(sequential_json(std::string(R"({"class_name": "Flatten"}, )") + kDense,
                                           R"({"loss": "mse"})"));
  EXPECT_FALSE(model.built());
  model.build({1, 3, 4});
  EXPECT_EQ(model.count_params(), 12 * 2 + 2);
  EXPECT_EQ(model.setup().optimizer.name(), "adam");
  EXPECT_EQ(model.setup().loss.name(), "mean_squared_error");
  EXPECT_EQ(load_model("examples/mnist_mlp.json").count_params(), 785 * 128 + 129 * 128 + 129 * 10);
}

TEST_F(ModelJson, EverySpellingOfTheInputShape) {
  for (const char* option : {R"("batch_input_shape": [null, 5])", R"("input_shape": [5])",
                             R"("input_dim": 5)", R"("batch_shape": [32, 5.0])"}) {
    EXPECT_EQ(sample_shape(load(dense_with(option))), Shape{5}) << option;
  }
  EXPECT_TRUE(refused(dense_with(R"("input_shape": [5], "input_dim": 6)"), {"input_dim", "[5]"}));
  EXPECT_TRUE(refused(dense_with(R"("input_shape": [5, -1])"), {"input_shape[1]", "positive"}));
}

TEST_F(ModelJson, TheFormOfKeras2) {
  const Model model = load(R"({"class_name": "Sequential", "config": {"name": "old", "layers": [
    {"class_name": "InputLayer", "config": {"batch_input_shape": [null, 1], "dtype": "float32",
                                            "sparse": false, "ragged": false, "name": "input"}},
    {"class_name": "Dense", "config": {"batch_input_shape": [null, 1], "dtype": "float32",
      "units": 1, "kernel_initializer": {"class_name": "Ones", "config": {}},
      "activity_regularizer": null}},
    {"class_name": "LeakyReLU", "config": {"alpha": 0.25}}]},
    "keras_version": "2.11.0", "backend": "tensorflow"})");
  EXPECT_TRUE(close(model(Tensor::from<float>({-2, 3}, {2, 1})), {-0.5, 3}));
}

TEST_F(ModelJson, ByteOrderMarksAndWindowsLineEnds) {
  const std::string text = dense_with("\r\n\"name\": \"head\"");
  std::string little = "\xff\xfe";
  std::string big = "\xfe\xff";
  for (const char letter : text) {
    little += {letter, '\0'};
    big += {'\0', letter};
  }
  for (const std::string& file : {"\xef\xbb\xbf" + text, little, big}) {
    EXPECT_EQ(load(file).layers()[0].name(), "head");
  }
  EXPECT_TRUE(refused(little + "x", {"expected UTF-16"}));
}

TEST_F(ModelJson, WhatIsNotSupportedIsRefusedByNameAndPlace) {
  const std::vector<std::pair<std::string, Parts>> options{
      {R"("activaton": "relu")", {".activaton: unknown option", "activation"}},
      {R"("activation": "rleu")", {".activation: ", "rleu", "relu"}},
      {R"("activation": {"class_name": "PReLU"})", {".activation: ", "PReLU"}},
      {R"("use_bias": "no")", {".use_bias: expected true or false, got \"no\""}},
      {R"("kernel_constraint": {"class_name": "NonNeg"})", {".kernel_constraint: ", "NonNeg"}},
      {R"("activity_regularizer": "l3")", {".activity_regularizer: ", "l3"}},
      {R"("dtype": "mixed_float16")", {".dtype: ", "mixed_float16"}},
      {R"("bias_initializer": "threes")", {".bias_initializer: ", "threes"}},
      {R"("bias_initializer": {"class_name": "Ones", "config": {"gain": 2}})",
       {".bias_initializer.config.gain: unknown option"}},
      {R"("units": 3)", {".units: this key appears twice"}},
  };
  for (auto [option, parts] : options) {
    parts[0] = "config.layers[0].config" + parts[0];
    EXPECT_TRUE(refused(dense_with(option), parts));
  }

  const std::vector<std::pair<std::string, Parts>> layers{
      {R"({"class_name": "Lambda"})", {".class_name: unsupported layer \"Lambda\"", "Dense"}},
      {R"({"class_name": "Dense", "config": {"unit": 3}})", {".config: ", "\"units\""}},
      {R"({"class_name": "Dense", "config": {"units": 2.5}})", {".config.units: ", "whole", "2.5"}},
      {R"({"class_name": "Dense", "config": {"units": 0}})", {".config: ", "units"}},
      {R"({"class_name": "Dropout", "config": {"rate": 1.5}})", {".config: ", "1.5"}},
      {R"({"class_name": "Flatten", "name": "flat"})", {".name: unknown option"}},
      {R"({"class_name": "Flatten", "module": "mine"})", {": ", "custom class", "mine"}},
      {R"({"class_name": "Flatten", "config": {"data_format": "channels_first"}})",
       {".config.data_format: ", "channels_first"}},
      {R"("Flatten")", {": expected an object"}},
  };
  for (auto [layer, parts] : layers) {
    parts[0] = "config.layers[1]" + parts[0];
    EXPECT_TRUE(refused(sequential_json(kDense + (", " + layer)), parts));
  }

  const std::vector<std::pair<std::string, Parts>> setups{
      {R"({"loss": "hinge"})", {".loss: ", "hinge"}},
      {R"({"optimizer": "adam"})", {": ", "\"loss\""}},
      {R"({"loss": "mse", "optimiser": "sgd"})", {".optimiser: unknown option"}},
      {R"({"loss": "mse", "optimizer": {"class_name": "Lion"}})",
       {".optimizer.class_name", "Lion"}},
      {R"({"loss": "mse", "optimizer": {"class_name": "Adam", "config": {"use_ema": true}}})",
       {".optimizer.config.use_ema: "}},
      {R"({"loss": "mse", "metrics": ["mse", {"class_name": "F1Score"}]})",
       {".metrics[1].class_name: ", "F1Score"}},
  };
  for (auto [setup, parts] : setups) {
    parts[0] = "compile_config" + parts[0];
    EXPECT_TRUE(refused(sequential_json(kDense, setup), parts));
  }
}

TEST_F(ModelJson, WhatIsNotAModel) {
  EXPECT_TRUE(refused("{\n  \"é\": 1,\n}", {"line 3, column 1", "expected string"}));
  EXPECT_TRUE(refused("{\n  \"é\": None}", {"line 2, column 8"}));
  EXPECT_TRUE(refused("", {"line 1, column 1", "end of input"}));
  EXPECT_TRUE(refused(sequential_json(kDense) + '\0' + "more", {"zero byte"}));
  EXPECT_TRUE(refused("[1]", {"expected an object, got [1]"}));
  EXPECT_TRUE(refused(json_string(sequential_json(kDense)), {"encoding it as JSON again"}));
  EXPECT_TRUE(refused(sequential_json(""), {"config.layers: expected at least one layer"}));
  EXPECT_TRUE(refused(R"({"class_name": "Forest"})", {"unsupported model \"Forest\""}));
  EXPECT_TRUE(refused(std::string(100000, '['), {"at most 128 levels"}));
  EXPECT_TRUE(refused(std::string(kMaxJsonBytes + 1, ' '), {"too large"}));
}

TEST_F(ModelJson, RandomDamageIsRefusedWithThePlace) {
  const std::string text = read_file(kEveryLayer);
  std::mt19937 engine(1);
  int refusals = 0;
  for (int trial = 0; trial < 200; ++trial) {
    std::string damaged = text;
    damaged[engine() % text.size()] = "0-.e\"{}[],:x\xff"[engine() % 13];
    try {
      load(damaged);
    } catch (const InputError& error) {
      EXPECT_TRUE(message_has(error.what(), {"model.json: "}));
      ++refusals;
    }
  }
  EXPECT_GT(refusals, 150);
}

TEST(JsonWriting, TextStaysText) {
  EXPECT_EQ(json_object({{"a\"", json_list({json_string("\n\xff"), json_number(0.5)})},
                         {"b", json_number(std::numeric_limits<double>::infinity())}}),
            "{\"a\\\"\": [\"\\n\xef\xbf\xbd\", 0.5], \"b\": null}");
}

}  // namespace
}  // namespace surefit::testing
