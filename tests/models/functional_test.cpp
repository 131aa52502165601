// Functional models, layers of the user's own, and freezing.

#include <algorithm>

#include "ir/trace.h"
#include "keras/format/write_model.h"
#include "support/files.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

namespace init = initializers;

Dense times(double factor, const std::string& name = "") {
  return Dense(1, "linear",
               {.use_bias = false, .kernel_initializer = init::Constant(factor), .name = name});
}

Tensor column(const std::vector<float>& values) {
  return Tensor::from(values, {std::ssize(values), 1});
}

TEST(Functional, SharedLayersAddUpTheirGradients) {
  const Input a({1}), b({1});
  const Dense shared = times(3);
  const Functional model({a, b}, {shared(shared(a)) + shared(b) * 2.0});
  ASSERT_EQ(model.weights().size(), 1);
  GradientTape tape;
  const Tensor y = model({column({2}), column({5})});
  EXPECT_TRUE(close(y, {3 * 3 * 2 + 2 * 3 * 5}));
  EXPECT_TRUE(close(tape.gradient(y, model.weights()[0]), {2 * 3 * 2 + 2 * 5}));
}

TEST(Functional, KnowsWhichSizesAreUnknown) {
  const Input steps({kAnySize, 4}), image({kAnySize, kAnySize, 3});
  const Symbols outputs = LSTM(5, {.return_sequences = true, .return_state = true}).call({steps});
  EXPECT_EQ(outputs[0].shape(), (Shape{kAnySize, kAnySize, 5}));
  EXPECT_EQ(outputs[2].shape(), (Shape{kAnySize, 5}));
  const Symbol maps = MaxPooling2D()(Conv2D(8, 3)(image));
  EXPECT_EQ(maps.shape(), (Shape{kAnySize, kAnySize, kAnySize, 8}));
  EXPECT_TRUE(throws<InputError>([&] { Dense(2)(Flatten()(maps)); }, {"Dense", "unknown size"}));

  const Sequential open{Input({kAnySize}), Embedding(9, 2), GRU(3)};
  EXPECT_TRUE(open.built());
  for (const std::int64_t length : {1, 7})
    EXPECT_EQ(open(ones({2, length})).shape(), (Shape{2, 3}));
}

TEST(Functional, SummaryShowsConnectionsAndCountsSharedWeightsOnce) {
  const Input a({4}, {.name = "a"}), b({4}, {.name = "b"});
  const Dense twin(3, "relu", {.name = "twin"});
  const Symbol left = twin(a);
  const Symbol joined = Concatenate(-1, {.name = "join"})({left, twin(b)});
  const Functional model({a, b}, {Dense(1, "linear", {.name = "head"})(joined)}, {.name = "pair"});
  model.get_layer("twin").set_trainable(false);
  EXPECT_EQ(model.summary(), R"(Model "pair"
Layer (type)         Output shape   Params   Connected to
-----------------------------------------------------------
a (InputLayer)       [None, 4]           0
b (InputLayer)       [None, 4]           0
twin (Dense)         [None, 3]          15   a
twin (Dense)         [None, 3]      shared   b
join (Concatenate)   [None, 6]           0   twin#1, twin#2
head (Dense)         [None, 1]           7   join
-----------------------------------------------------------
Total params: 22
Trainable params: 7
Non-trainable params: 15
)");
}

TEST(Functional, GivesItsInnerOutputsToAnotherModel) {
  const Input x({1});
  const Model whole = Functional(x, times(5)(times(2, "inner")(x)));
  const Functional graph(whole);
  EXPECT_TRUE(close(Functional(graph.inputs(), {graph.output_of("inner")})(column({4})), {8}));
  EXPECT_TRUE(throws<InputError>([&] { graph.output_of("iner"); }, {"\"iner\"", "inner"}));
  EXPECT_TRUE(throws<InputError>([] { Functional{Sequential()}; }, {"not a Functional"}));
}

TEST(Functional, RefusesMistakesWhereTheyAreMade) {
  const Input a({kAnySize, 3}, {.name = "a"}), b({kAnySize, 4}, {.name = "b"});
  EXPECT_TRUE(throws<InputError>(
      [&] {
        Add({.name = "sum"})({a, b});
      },
      {"Add \"sum\"", "[None, None, 3] and [None, None, 4]"}));
  EXPECT_TRUE(throws<InputError>([&] { Concatenate(1)({a, b}); }, {"only along axis 1"}));
  EXPECT_TRUE(throws<InputError>([&] { Concatenate(3)({a, b}); }, {"Concatenate", "3"}));
  EXPECT_TRUE(throws<InputError>([&] { Subtract()({a, a, a}); }, {"two inputs"}));
  EXPECT_TRUE(throws<InputError>([&] { Dense(1)(Symbol()); }, {"undefined symbol"}));
  EXPECT_TRUE(throws<InputError>(
      [&] {
        GRU(1, {.return_state = true})
        (a);
      },
      {"2 outputs", "call()"}));
  EXPECT_TRUE(throws<InputError>([&] { GRU(1)(a, {.mask = b}); }, {"GRU", "leading axes"}));

  const Symbol both = Concatenate()({a, b});
  EXPECT_TRUE(throws<InputError>([&] { Functional(a, both); }, {"disconnected", "\"b\""}));
  EXPECT_TRUE(throws<InputError>([&] { Functional({a, a}, {a}); }, {"\"a\" is given twice"}));
  EXPECT_TRUE(throws<InputError>([&] { Functional(both, both); }, {"must be Inputs"}));
  EXPECT_TRUE(throws<InputError>([&] { Functional(a, ReLU({.name = "a"})(a)); }, {"two layers"}));
  const Functional model({a, b}, {both});
  EXPECT_TRUE(throws<InputError>([&] { model(ones({1, 2, 3})); }, {"2 inputs (a, b), got 1"}));
}

TEST(Functional, RefusesGraphsBeyondItsLimits) {
  const auto chain = [] {
    const ReLU relu;
    Symbol x = Input({1});
    for (int i = 0; i <= 2000; ++i) x = relu(x);
  };
  EXPECT_TRUE(throws<InputError>(chain, {"2000"}));
  const auto doubling = [] {
    Layer inner = ReLU();
    for (int level = 0; level < 40; ++level) inner = Sequential{inner, inner};
  };
  EXPECT_TRUE(throws<InputError>(doubling, {"20000"}));
}

TEST(Masks, RideOnTensorsFromLayerToLayer) {
  const Tensor embedded =
      Embedding(4, 2, {.mask_zero = true})(Tensor::from<int>({2, 0, 1}, {1, 3}));
  const Tensor passed = Activation("tanh")(Dropout(0.5)(Dense(3)(embedded), {.training = true}));
  EXPECT_TRUE(close(mask_of(passed), {1, 0, 1}));
  EXPECT_FALSE(mask_of(Flatten()(passed)).defined());
  EXPECT_FALSE(mask_of(with_mask(passed, {})).defined());
  EXPECT_TRUE(close(mask_of(ReLU()(passed, {.lengths = Tensor::from<int>({2})})), {1, 1, 0}));
  EXPECT_TRUE(close(mask_of(passed), {1, 0, 1}));
  EXPECT_TRUE(throws<InputError>(
      [&] {
        with_mask(passed, ones({1, 2}));
      },
      {"[1, 3, 3]", "[1, 2]"}));
}

TEST(Masks, TakePlacesOutOfASoftmax) {
  const Tensor mask = Tensor::from<int>({1, 0, 1, 0, 0, 0}, {2, 3});
  EXPECT_TRUE(close(Softmax()(ones({2, 3}), {.mask = mask}), {0.5, 0, 0.5, 0, 0, 0}));
}

TEST(Masks, LengthsEndEachRow) {
  const Input steps({kAnySize, 1}), lengths({1});
  const Functional model({steps, lengths}, {GlobalAveragePooling1D()(steps, {.lengths = lengths})});
  const Tensor x = Tensor::from<float>({1, 3, 50, 4, 50, 50}, {2, 3, 1});
  EXPECT_TRUE(close(model.predict({x, Tensor::from<int>({2, 1})}), {2, 4}));
}

TEST(Regularizers, CountEachTrainableWeightOnceAndEachCall) {
  const Dense layer(1, "linear",
                    {.use_bias = false,
                     .kernel_initializer = init::Constant(2),
                     .kernel_regularizer = regularizers::L2(0.5),
                     .activity_regularizer = regularizers::L1(0.1)});
  const Sequential model{layer, layer};
  const auto total = [&] {
    Tensors losses;
    model(column({1, -2}), {.losses = &losses});
    return sum(stack(losses));
  };
  const double activity = 0.1 * (2 + 4) / 2 + 0.1 * (4 + 8) / 2;
  EXPECT_TRUE(close(total(), {0.5 * 4 + activity}));
  layer.set_trainable(false);
  EXPECT_TRUE(close(total(), {activity}));
}

/// gain * inner(x) + shift. It counts its training passes, and pulls the shift towards 0.
class Shifted : public LayerDefinition {
 public:
  explicit Shifted(double gain) : gain_(gain) {}

  void build(const std::vector<Shape>& /*inputs*/, LayerBuilder& layer) override {
    shift_ = layer.add_weight("shift", {1}, {.initializer = "ones"});
    passes_ = layer.add_weight("passes", {}, {.initializer = "zeros", .trainable = false});
    layer.add_layer("inner", inner_);
  }
  Tensors call(const Tensors& inputs, LayerPass& pass) override {
    if (pass.training()) passes_.assign_add(1);
    pass.add_loss(sum(square(shift_)));
    return {gain_ * pass.call(inner_, inputs)[0] + shift_};
  }
  bool keeps_mask() const override { return true; }
  LayerConfig config() const override { return {{"gain", gain_}}; }

 private:
  double gain_;
  Dense inner_ = times(2);
  Variable shift_;
  Variable passes_;
};

using Models = DeviceTest;
ON_EACH_DEVICE(Models);

TEST_P(Models, ACustomLayerTrainsLikeAnyOther) {
  Sequential model{Input({1}), CustomLayer("Shifted", std::make_unique<Shifted>(3))};
  model.compile({.optimizer = SGD({.learning_rate = 0.01}), .loss = "mse"});
  // The output is 7, so the error is 2.
  const History history = model.fit(
      column({1}), column({5}), {.device = to_string(device()), .tf32 = false, .verbose = false});
  EXPECT_NEAR(history.metrics.at("loss")[0], 2 * 2 + 1, 1e-5);
  const Tensors weights = model.get_weights();
  EXPECT_TRUE(close(weights.at(0), {1 - 0.01 * (2 * 2 + 2)}));
  EXPECT_TRUE(close(weights.at(1), {1}));
  EXPECT_TRUE(close(weights.at(2), {2 - 0.01 * 2 * 2 * 3}));
}

TEST(CustomLayer, LoadsOnlyOnceItIsRegistered) {
  const ScratchFolder folder;
  const auto file = [&](const std::string& config) {
    return folder.write("model.json", sequential_json(R"({"module": null, "class_name": "Gained",
        "registered_name": "Gained", "config": )" + config +
                                                      "}"));
  };
  const Sequential model{CustomLayer("Unknown", std::make_unique<Shifted>(3))};
  EXPECT_TRUE(
      throws<InputError>([&] { keras::model_members(model); }, {"Unknown", "register_layer"}));
  EXPECT_TRUE(throws<InputError>(
      [&] {
        load_model(folder.write(
            "unknown.json",
            sequential_json(R"({"class_name": "Unknown", "registered_name": "Unknown"})")));
      },
      {"custom class"}));

  register_layer("Gained", [](const LayerConfig& config) {
    return std::make_unique<Shifted>(std::get<double>(config.at("gain")));
  });
  const Model loaded = load_model(file(R"({"gain": 4})"));
  EXPECT_TRUE(close(loaded(column({1})), {9}));
  const std::string saved = folder.write("saved.json", json_object(keras::model_members(loaded)));
  EXPECT_TRUE(close(load_model(saved)(column({2})), {17}));
  EXPECT_TRUE(throws<InputError>([&] { load_model(file("{}")); }, {"config", "Gained failed"}));
}

TEST(CustomLayer, IsNamedInItsErrors) {
  const CustomLayer layer("Shifted", std::make_unique<Shifted>(1), {.name = "mine"});
  EXPECT_TRUE(
      close(mask_of(layer(ones({1, 2, 1}), {.mask = Tensor::from<int>({1, 0}, {1, 2})})), {1, 0}));
  EXPECT_TRUE(throws<InputError>([&] { layer(ones({2, 3})); }, {"Shifted \"mine\"", "[2, 3]"}));
  EXPECT_TRUE(throws<InputError>([] { CustomLayer("A/b", nullptr); }, {"class name", "A/b"}));
}

TEST(Freezing, LeavesOutTheGradientWork) {
  const Sequential model{Input({4}), Dense(4, "tanh"), Dense(4, "tanh"), Dense(2)};
  const auto products = [&] {
    const auto step = [&](const Tensors& x) {
      GradientTape tape;
      return tape.gradient(sum(square(model(x[0]))), model.trainable_weights());
    };
    return std::ranges::count_if(trace(step, {{{8, 4}}}).nodes,
                                 [](const Node& node) { return node.op->name == "matmul"; });
  };
  // Three forwards, one for each trained kernel, and one to get past a layer to a trained one.
  EXPECT_EQ(products(), 3 + 3 + 2);
  model.layers()[0].set_trainable(false);
  EXPECT_EQ(products(), 3 + 2 + 1);
  model.layers()[1].set_trainable(false);
  EXPECT_EQ(products(), 3 + 1);
}

TEST_P(Models, FreezingAndThawingActAtTheNextFit) {
  const Sequential base{Dense(3), BatchNormalization()};
  const Input x({2});
  Functional model(x, Dense(1)(base(x)));
  model.compile({.optimizer = "adam", .loss = "mse"});
  const auto changed_by_fit = [&] {
    const Tensors before = model.get_weights();
    model.fit(random_floats({16, 2}, 1), random_floats({16, 1}, 2),
              {.epochs = 2, .device = to_string(device()), .verbose = false});
    const Tensors after = model.get_weights();
    std::string changed;
    // The first bias has no gradient but rounding, as normalisation undoes it.
    for (const int i : {0, 2, 3, 4, 5, 6, 7}) changed += same(after[i], before[i], 0) ? '-' : 'x';
    return changed;
  };
  base.set_trainable(false);
  EXPECT_EQ(changed_by_fit(), "-----xx");
  base.set_trainable(true);
  EXPECT_EQ(changed_by_fit(), "xxxxxxx");
  base.set_trainable(false);
  EXPECT_EQ(changed_by_fit(), "-----xx");
}

}  // namespace
}  // namespace surefit::testing
