// Functional models against real Keras, which wrote graphs.json.

#include "keras/format/read.h"
#include "keras/format/write_model.h"
#include "models/arrays.h"
#include "nn/model.h"
#include "support/files.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

Json reference(const std::string& name) {
  const Json cases = Json::parse(read_file("tests/models/graphs.json"), "graphs.json");
  for (const std::string& key : cases.keys()) cases.ignore({key});
  return cases[name];
}

Tensors arrays(const Json& list) {
  Tensors tensors;
  for (const Json& array : list.items()) tensors.push_back(array_of(array));
  return tensors;
}

Model from_text(const std::string& text) {
  const Json root = Json::parse(text, "model.json");
  Model model = keras::read_model(root);
  root.refuse_unread_keys();
  return model;
}

std::string text_of(const Model& model) { return json_object(keras::model_members(model)); }

/// The weights go in by position, so the outputs agree only if all layers are in Keras's order.
void expect_like_keras(const Model& model, const Json& expected, Device device) {
  const std::vector<Json> names = expected["layers"].items();
  ASSERT_EQ(model.layers().size(), names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    EXPECT_EQ(model.layers()[i].name(), names[i].as<std::string>());
  }
  model.set_weights(arrays(expected["weights"]));
  const Tensors wanted = arrays(expected["outputs"]);
  const Tensors outputs =
      model.predict_all(arrays(expected["inputs"]), {.device = to_string(device)});
  ASSERT_EQ(outputs.size(), wanted.size());
  for (std::size_t i = 0; i < wanted.size(); ++i) EXPECT_TRUE(same(outputs[i], wanted[i])) << i;
}

using KerasGraphs = DeviceTest;
ON_EACH_DEVICE(KerasGraphs);

TEST_P(KerasGraphs, PredictAsInKerasWhenReadAndWhenWrittenBack) {
  for (const char* name :
       {"shared_and_nested", "arithmetic", "masked_merges", "masks_change_the_order",
        "encoder_decoder", "self_attention", "cross_attention", "indices_and_constants",
        "normalizations", "einsums", "application_layers", "resizing", "augmenting"}) {
    SCOPED_TRACE(name);
    const Json expected = reference(name);
    const Model model = keras::read_model(expected["model"]);
    expect_like_keras(model, expected, device());
    expect_like_keras(from_text(text_of(model)), expected, device());
    expected.refuse_unread_keys();
  }
}

TEST(KerasGraph, MadeHereHasKerasOrderToo) {
  const Input words({kAnySize}, {.dtype = DType::Int32});
  const Symbol plain = Embedding(6, 2, {.name = "plain"})(words);
  const Symbol masked = Embedding(6, 2, {.mask_zero = true, .name = "masked"})(words);
  const Symbol joined = Concatenate(-1, {.name = "join"})({plain, masked});
  const Functional model(words, GRU(2, {.name = "gru"})(joined));
  const Json expected = reference("masks_change_the_order");
  expect_like_keras(model, expected, Device::cpu());
  expect_like_keras(from_text(text_of(model)), expected, Device::cpu());
}

TEST(KerasGraph, SlicesAndConstantsMadeHereAreSaved) {
  const Input x({3});
  const Tensor gains = Tensor::from<int>({2, 3});
  const Functional model(x, (slice(x, {{}, {1}}) * gains - gains) / gains + gains);
  EXPECT_TRUE(close(from_text(text_of(model))(Tensor::from<float>({9, 4, 5}, {1, 3})), {5, 7}));
  EXPECT_TRUE(throws<InputError>([&] { slice(x, {{}, {}, {}}); }, {"GetItem", "more indices"}));
  EXPECT_TRUE(throws<InputError>([&] { x + gains / 0.0; }, {"finite"}));
}

TEST(KerasGraph, AdaptedNormalizationIsSavedWithItsWeights) {
  const Normalization layer;
  const Tensor rows = Tensor::from<float>({1e6 + 1, 7, 1e6 + 5, 7}, {2, 2});
  layer.adapt(rows);
  const ScratchFolder folder;
  Sequential{Input({2}), layer}.save(folder.path() + "/model.keras");
  EXPECT_TRUE(close(load_model(folder.path() + "/model.keras").predict(rows), {-1, 0, 1, 0}));
  EXPECT_TRUE(layer.trainable_weights().empty());
  EXPECT_TRUE(throws<InputError>([&] { layer(ones({1, 3})); }, {"size 2", "[1, 3]"}));
  EXPECT_TRUE(throws<InputError>([&] { layer.adapt(rows / 0.0); }, {"infinity"}));
  EXPECT_TRUE(throws<InputError>([] { Normalization({.mean = {1}}); }, {"as many values"}));
}

TEST(KerasGraph, EinsumDenseNamesWhatDoesNotFit) {
  const auto refused = [](const char* equation, const Shape& shape, const char* part) {
    return throws<InputError>([&] { EinsumDense(equation, shape)(ones({1, 2, 3})); }, {part});
  };
  EXPECT_TRUE(refused("abc,cd", {2, 4}, "expected an equation"));
  EXPECT_TRUE(refused("abc,ce->abd", {2, 4}, "axis d"));
  EXPECT_TRUE(refused("ab,bc->ac", {4}, "does not suit the input"));
  EXPECT_TRUE(refused("abc,cd->abd", {4}, "output_shape"));
  EXPECT_TRUE(refused("abc,cd->abd", {5, 4}, "axis b size 5"));
}

TEST(KerasGraph, DictionariesNameTheOutputs) {
  const Model model = keras::read_model(reference("arithmetic")["model"]);
  EXPECT_EQ(ModelImpl::of(model).input_names(), (std::vector<std::string>{"y", "z"}));
  EXPECT_EQ(ModelImpl::of(model).output_names(), (std::vector<std::string>{"first", "second"}));
}

TEST(KerasGraph, SavingKeepsSharingFreezingAndMasksBesideStates) {
  const Dense twice(2), thawed(2);
  const Sequential base{twice, thawed, twice};
  const Input words({kAnySize}), state({2});
  const Symbol embedded = Embedding(5, 2, {.mask_zero = true})(words);
  const Symbol last = GRU(2)(embedded, {.initial_state = {base(state)}});
  const Functional model({words, state}, {twice(last)});
  base.set_trainable(false);
  thawed.set_trainable(true);

  const Model loaded = from_text(text_of(model));
  EXPECT_EQ(loaded.trainable_weights().size(), 6);
  loaded.set_weights(model.get_weights());
  const Tensor start = random_floats({1, 2}, 1);
  EXPECT_TRUE(same(loaded({Tensor::from<float>({3, 1, 0, 0}, {1, 4}), start}),
                   model({Tensor::from<float>({3, 1}, {1, 2}), start})));
}

TEST(KerasGraph, RefusesToSaveWhatKerasWouldRunDifferently) {
  const Input steps({kAnySize, 2}), lengths({1}), state({3}), mask({kAnySize});
  const auto saving = [&](const Symbol& output) {
    return [&, output] { text_of(Functional({steps, lengths, state, mask}, {output})); };
  };
  EXPECT_TRUE(throws<InputError>(saving(GRU(3)(steps, {.lengths = lengths})), {"GRU", "lengths"}));
  EXPECT_TRUE(throws<InputError>(saving(Dense(3)(steps, {.mask = mask})), {"Dense", "no mask"}));
  const Symbol hidden = Sequential{Masking()}(steps);
  EXPECT_TRUE(throws<InputError>(saving(GRU(3)(hidden, {.initial_state = {state}})), {"nested"}));
}

std::string source(const std::string& triple) {
  return R"({"class_name": "__keras_tensor__", "config": {"keras_history": )" + triple + "}}";
}

std::string entry(const std::string& name, const std::string& from,
                  const std::string& kwargs = "") {
  return fmt::format(R"({{"class_name": "ReLU", "name": "{0}", "config": {{"name": "{0}"}},
      "inbound_nodes": [{{"args": [{1}], "kwargs": {{{2}}}}}]}})",
                     name, source(from), kwargs);
}

/// A model from the input "in" to the layer "out".
std::string graph(const std::string& entries) {
  return R"({"class_name": "Functional", "config": {"input_layers": ["in", 0, 0],
      "output_layers": [["out", 0, 0]], "layers": [)" +
         entries + R"(, {"class_name": "InputLayer", "config": {"name": "in", "shape": [2]}}]}})";
}

TEST(KerasGraph, RefusesBrokenConnectionsAtTheirPlace) {
  const std::string good = entry("out", R"(["in", 0, 0])");
  EXPECT_TRUE(close(from_text(graph(good))(Tensor::from<float>({-1, 2}, {1, 2})), {0, 2}));
  const auto refused = [](const std::string& entries, const std::vector<std::string>& parts) {
    return throws<InputError>([&] { from_text(graph(entries)); }, parts);
  };
  EXPECT_TRUE(refused(entry("out", R"(["it", 0, 0])"), {"keras_history[0]", "no layer", "it"}));
  EXPECT_TRUE(refused(entry("out", R"(["in", 1, 0])"), {"keras_history[1]", "no call 1"}));
  EXPECT_TRUE(refused(entry("out", R"(["in", 0, 3])"), {"no output 3"}));
  EXPECT_TRUE(refused(entry("out", R"(["in", -1, 0])"), {"keras_history[1]", "-1"}));
  EXPECT_TRUE(refused(entry("out", R"(["in"])"), {"[layer, call, output]"}));
  EXPECT_TRUE(
      refused(entry("out", R"(["b", 0, 0])") + "," + entry("b", R"(["out", 0, 0])"), {"cycle"}));
  EXPECT_TRUE(refused(good + "," + good, {"layers[1]", "two layers"}));
  EXPECT_TRUE(refused(entry("out", R"(["in", 0, 0])", R"("strange": 1)"), {"strange"}));
  EXPECT_TRUE(refused(R"({"module": "keras.src.ops.numpy", "class_name": "Roll", "name": "out",
      "config": {}, "inbound_nodes": [{"args": []}]})",
                      {"unsupported operation \"Roll\"", "NotEqual"}));
}

}  // namespace
}  // namespace surefit::testing
