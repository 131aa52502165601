// Convolution, pooling, normalization, reshaping and sequence layers.

#include <algorithm>
#include <cmath>
#include <fstream>
#include <set>
#include <sstream>

#include "keras/format/read.h"
#include "keras/format/write_model.h"
#include "nn/inspect.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

using Parts = std::vector<std::string>;

/// The cases that tests/data/make_layer_reference.py recorded from real Keras.
std::vector<Json> keras_cases(std::string_view kind) {
  std::ostringstream text;
  text << std::ifstream("tests/data/layer_reference.json").rdbuf();
  const Json root = Json::parse(text.str(), "layer_reference.json");
  root.ignore({"keras", "calls", "fits"});
  return root[kind].items();
}

Tensor array(const Json& value) {
  Shape shape;
  std::vector<float> values;
  for (const Json& size : value.items()[0].items()) shape.push_back(size.as<std::int64_t>());
  for (const Json& item : value.items()[1].items()) {
    values.push_back(static_cast<float>(item.as<double>()));
  }
  return Tensor::from(values, shape);
}

Tensors arrays(const Json& list) {
  Tensors tensors;
  for (const Json& value : list.items()) tensors.push_back(array(value));
  return tensors;
}

void expect_all_same(const Tensors& actual, const Tensors& expected, double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(same(actual[i], expected[i], tolerance)) << "number " << i;
  }
}

/// Reads `text` whole, so that an option that the reader would pass over is an error.
template <class Made>
Made read_whole(Made (*read)(const Json&), const std::string& text) {
  const Json root = Json::parse(text, "layer.json");
  Made made = read(root);
  root.refuse_unread_keys();
  return made;
}

Layer layer_from(const std::string& class_name, const std::string& options) {
  return read_whole(keras::read_layer,
                    R"({"class_name": ")" + class_name + R"(", "config": {)" + options + "}}");
}

/// A layer made from what Surefit writes of `layer`.
Layer rewritten(const Layer& layer) {
  return read_whole(keras::read_layer, keras::object_json(describe(layer), "keras.layers"));
}

using AsInKeras = DeviceTest;
ON_EACH_DEVICE(AsInKeras);

TEST_P(AsInKeras, LayersGiveTheSameOutputs) {
  for (const Json& row : keras_cases("calls")) {
    const Layer original = keras::read_layer(row["layer"]);
    SCOPED_TRACE(original.name());
    const Tensors inputs = arrays(row["inputs"]);
    const Tensor mask = row.find("mask") ? array(row["mask"]) : Tensor();
    for (const Layer& layer : {original, rewritten(original)}) {
      layer.build(inputs[0].shape());
      layer.set_weights(arrays(row["weights"]));
      const auto call = [&](const Tensors& x) {
        return layer.call({x[0]}, {.mask = mask, .initial_state = {x.begin() + 1, x.end()}});
      };
      expect_all_same(compile(call, {.device = device()})(inputs), arrays(row["outputs"]), 2e-5);
    }
    row.refuse_unread_keys();
  }
}

TEST_P(AsInKeras, ModelsPredictAndTrainAlike) {
  for (const Json& row : keras_cases("fits")) {
    const Model original = keras::read_model(row["model"]);
    SCOPED_TRACE(original.name());
    const Tensor x = array(row["x"]);
    Sequential copy{Input({x.shape().begin() + 1, x.shape().end()})};
    for (const Layer& layer : original.layers()) copy.add(rewritten(layer));
    for (Model model : std::vector<Model>{original, copy}) {
      model.set_weights(arrays(row["weights"]));
      const std::string place = to_string(device());
      EXPECT_TRUE(same(model.predict(x, {.device = place}), array(row["predictions"]), 2e-5));
      model.compile({.optimizer = SGD({.learning_rate = 0.1}), .loss = "mse"});
      const History history = model.fit(x, array(row["y"]),
                                        {.epochs = 3,
                                         .batch_size = x.dim(0) / 2,
                                         .shuffle = false,
                                         .device = place,
                                         .tf32 = false,
                                         .verbose = false});
      EXPECT_TRUE(close(array(row["losses"]), history.metrics.at("loss"), 1e-4));
      expect_all_same(model.get_weights(), arrays(row["trained"]), 1e-4);
    }
    row.refuse_unread_keys();
  }
}

TEST(LayerFamilies, DefaultsFollowKeras) {
  const std::vector<std::pair<Layer, Parts>> rows{
      {Conv2D(4, 3), {"GlorotUniform", "Zeros", "\"valid\"", "\"linear\""}},
      {Embedding(4, 3), {"RandomUniform", "0.05"}},
      {BatchNormalization(), {"0.99", "0.001", "Ones"}},
      {GRU(2), {"Orthogonal", "GlorotUniform", "\"tanh\"", "\"sigmoid\""}},
      {Bidirectional(LSTM(2, {.name = "words"})), {"concat", "forward_words", "backward_words"}}};
  for (const auto& [layer, parts] : rows) {
    EXPECT_TRUE(message_has(keras::object_json(describe(layer), "keras.layers"), parts));
  }
  const LSTM lstm(2);
  lstm.build({1, 3, 4});
  EXPECT_TRUE(close(lstm.get_weights()[2], {0, 0, 1, 1, 0, 0, 0, 0}));
}

TEST(LayerFamilies, WhatIsNotSupportedIsRefusedByName) {
  const std::string conv = R"("filters": 4, "kernel_size": 3, )";
  const std::vector<Parts> rows{
      {"LSTM", R"("units": 2, "stateful": true)", "stateful"},
      {"LSTM", R"("units": 2, "activation": "gelu")", "activation \"gelu\""},
      {"LSTM", R"("units": 2, "recurrent_constraint": "non_neg")", "recurrent_constraint"},
      {"LSTM", R"("units": 2, "recurrent_dropout": 1)", "recurrent_dropout"},
      {"GRU", R"("units": 2, "reset_after": false)", "reset_after"},
      {"SimpleRNN", R"("units": 2, "recurrent_activation": "relu")", "recurrent_activation"},
      {"Bidirectional", R"("layer": {"class_name": "Flatten"})", "got Flatten"},
      {"Bidirectional", R"("layer": {"class_name": "GRU", "config": {"units": 2}},
                           "merge_mode": "max")",
       "merge_mode"},
      {"Conv2D", conv + R"("data_format": "channels_first")", "channels_first"},
      {"Conv2D", conv + R"("lora_rank": 2)", "lora_rank"},
      {"Conv2D", conv + R"("padding": "causal")", "valid or same"},
      {"Conv2D", conv + R"("groups": 3)", "3 groups"},
      {"Conv2D", conv + R"("strides": [1, 2, 3])", "strides"},
      {"Conv1D", conv + R"("strides": 2, "dilation_rate": 2)", "both"},
      {"Conv1DTranspose", conv + R"("strides": 2, "output_padding": 2)", "output_padding"},
      {"MaxPooling2D", R"("pool_size": 0)", "pool_size"},
      {"BatchNormalization", R"("renorm": true)", "renorm"},
      {"LayerNormalization", R"("rms_scaling": true)", "rms_scaling"},
      {"Embedding", R"("input_dim": 0, "output_dim": 2)", "input_dim"},
      {"Reshape", R"("target_shape": [-1, -1])", "only one"},
      {"Permute", R"("dims": [0, 1])", "dims"},
      {"ZeroPadding2D", R"("padding": [[1, -1], 2])", "padding"}};
  for (const Parts& row : rows) {
    EXPECT_TRUE(throws<InputError>([&] { layer_from(row[0], row[1]); }, {"layer.json", row[2]}))
        << row[1];
  }
}

TEST(LayerFamilies, InputsThatDoNotSuitAreExplained) {
  const auto refused = [](const Layer& layer, const Shape& shape, const std::string& part,
                          const CallOptions& options = {}) {
    return throws<InputError>([&] { layer.call({zeros(shape)}, options); }, {layer.name(), part});
  };
  EXPECT_TRUE(refused(Conv2D(2, 3), {1, 8, 8}, "add a last axis"));
  EXPECT_TRUE(refused(Conv2D(2, 3, "relu", {.dilation_rate = 2}), {1, 8, 4, 1}, "spans 5"));
  EXPECT_TRUE(refused(Conv1D(2, 1, "relu", {.groups = 2}), {1, 8, 3}, "3 channels"));
  EXPECT_TRUE(refused(MaxPooling1D(), {1, 1, 3}, "spans 2"));
  EXPECT_TRUE(refused(Reshape({-1, 4}), {2, 6}, "6 elements"));
  EXPECT_TRUE(refused(BatchNormalization({.axis = 2}), {2, 6}, "axis 2"));
  EXPECT_TRUE(refused(LSTM(2), {2, 6}, "return_sequences"));
  EXPECT_TRUE(refused(LSTM(2), {1, 3, 1}, "h and c", {.initial_state = {zeros({1, 2})}}));
  EXPECT_TRUE(refused(GRU(2), {1, 3, 1}, "[1, 2]", {.initial_state = {zeros({1, 3})}}));
  for (const Layer& layer : std::vector<Layer>{Conv1D(2, 1), LayerNormalization(), GRU(2)}) {
    layer.build({1, 4, 3});
    EXPECT_TRUE(refused(layer, {1, 4, 1}, "built for"));
  }
}

using Sequences = DeviceTest;
ON_EACH_DEVICE(Sequences);

TEST_P(Sequences, AnIdOutOfRangeIsAnError) {
  const Embedding embedding(5, 2);
  const auto look_up = [&](const Tensor& ids) { return to_doubles(embedding(ids.to(device()))); };
  EXPECT_EQ(look_up(Tensor::from<float>({4.9F, 0.2F})), look_up(Tensor::from<int>({4, 0})));
  for (const Tensor& ids : {Tensor::from<int>({5}), Tensor::from<int>({-1}),
                            Tensor::from<std::int64_t>({(std::int64_t{1} << 32) + 1}),
                            Tensor::from<float>({NAN}), Tensor::from<float>({1e20F})}) {
    EXPECT_TRUE(throws<InputError>([&] { look_up(ids); }, {"out of range", "Embedding"}));
  }
}

TEST_P(Sequences, PaddingBeyondTheLengthsChangesNothing) {
  const Tensor x = random_floats({4, 6, 3}, 1).to(device());
  const std::vector<int> lengths{6, 1, 4, 0};
  const std::vector<Layer> layers{SimpleRNN(4), LSTM(4), GRU(4, {.go_backwards = true}),
                                  Bidirectional(LSTM(4)), GlobalAveragePooling1D()};
  for (const Layer& layer : layers) {
    const Tensor batch = layer(x, {.lengths = Tensor::from(lengths)});
    for (std::int64_t i = 0; i < 4; ++i) {
      const Tensor row = slice(batch, {{i, i + 1}});
      const Tensor alone =
          lengths[i] == 0 ? zeros_like(row) : layer(slice(x, {{i, i + 1}, {0, lengths[i]}}));
      EXPECT_TRUE(same(row, alone)) << layer.name() << ", sample " << i;
    }
  }
}

TEST_P(Sequences, DropoutKeepsOnePatternForAllSteps) {
  const auto summing = [](double dropout, double recurrent_dropout) {
    return SimpleRNN(50, {.return_sequences = true,
                          .dropout = dropout,
                          .recurrent_dropout = recurrent_dropout,
                          .activation = "linear",
                          .kernel_initializer = "identity",
                          .recurrent_initializer = "identity",
                          .seed = 1});
  };
  // Each unit's last output, in inference and when it is kept or dropped: h' = x + h, three times.
  const std::vector<std::tuple<Layer, double, double, double>> rows{
      {summing(0.2, 0), 3, 3 * 1.25, 0},
      {summing(0, 0.2), 3, 1 + 1.25 + 1.25 * 1.25, 1},
      {Sequential{SpatialDropout1D(0.2, {.seed = 1}), summing(0, 0)}, 3, 3 * 1.25, 0}};
  const Tensor x = ones({40, 3, 50}, DType::Float32, device());
  for (const auto& [named, whole, kept, dropped] : rows) {
    const Layer layer = named;
    const auto last = [&](bool training) {
      return to_doubles(slice(layer(x, {.training = training}), {{}, {2, 3}}));
    };
    EXPECT_EQ(last(false), std::vector(2000, whole));
    const std::vector<double> first = last(true);
    EXPECT_EQ(std::set(first.begin(), first.end()), (std::set{kept, dropped}));
    EXPECT_NEAR(std::ranges::count(first, dropped), 400, 80);
    EXPECT_NE(last(true), first);
  }
}

TEST(Recurrent, ThePlanDoesNotGrowWithTheSteps) {
  const Sequential model{Bidirectional(LSTM(8, {.return_sequences = true})), GRU(8)};
  model.build({1, 1, 3});
  const CompiledFunction gradients = compile(
      [&](const Tensors& x) {
        GradientTape tape;
        return tape.gradient(sum(model(x[0], {.lengths = x[1]})), model.weights());
      },
      // These passes add a few lines for work that is large enough to share among threads.
      {.device = Device::cpu(), .disabled_passes = {"split-sums", "chain-rows"}});
  // The listing has a line for each node after each pass, and for each kernel and buffer.
  const auto lines = [&](std::int64_t steps) {
    return std::ranges::count(gradients.explain({zeros({2, steps, 3}), ones({2})}), '\n');
  };
  EXPECT_LE(lines(2000), lines(20));  // Large sums of one tensor share a kernel.
}

TEST(BatchNormalization, KeepsItsPrecisionFarFromZero) {
  const Tensor x = Tensor::from<float>({999, 1001, 999, 1001}, {4, 1});
  EXPECT_TRUE(
      close(BatchNormalization({.epsilon = 0})(x, {.training = true}), {-1, 1, -1, 1}, 1e-3));
}

}  // namespace
}  // namespace surefit::testing
