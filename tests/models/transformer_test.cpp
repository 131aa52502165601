// BERT against `transformers`, which wrote bert.json; attention; and mixed precision.

#include <cmath>
#include <random>

#include "backend/cuda/codegen/precision.h"
#include "compiler/pipeline.h"
#include "ir/trace.h"
#include "models/arrays.h"
#include "models/bert/model.h"
#include "support/cards.h"
#include "support/process.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

const Json& transformers() {
  static const Json all = Json::parse(read_file("tests/models/bert.json"), "bert.json");
  return all;
}

Tensor integers(const char* key) { return cast(array_of(transformers()[key]), DType::Int32); }

BertConfig tiny_config() {
  BertConfig config;
  for_each_bert_field(
      config, [](const char* key, auto& field) { transformers()["config"].read(key, field); });
  return config;
}

Tensors stored_in(const Json& arrays, const HuggingFaceWeight& weight,
                  const std::string& prefix = "") {
  Tensors tensors;
  for (const std::string& name : weight.names) tensors.push_back(array_of(arrays[prefix + name]));
  return tensors;
}

Model with_weights(const Model& model, const std::string& prefix = "") {
  for (const HuggingFaceWeight& weight : hugging_face_weights(model)) {
    weight.assign(stored_in(transformers()["weights"], weight, prefix));
  }
  return model;
}

Loss from_logits() { return SparseCategoricalCrossentropy({.from_logits = true}); }

/// Sequences of several lengths, whose label is whether they hold token 3.
struct Search {
  Search(std::int64_t rows, std::int64_t steps) {
    std::mt19937 engine(rows);
    std::vector<std::int32_t> ids(rows * steps);
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::size_t length = 3 + engine() % (steps - 2);
      for (std::size_t i = 0; i < length; ++i)
        ids[row * steps + i] = i == 0 ? 2 : 4 + static_cast<int>(engine() % 6);
      if (row % 2 == 0) ids[row * steps + 1 + engine() % (length - 1)] = 3;
    }
    x = Tensor::from(ids, {rows, steps});
    y = cast(any(equal(x, 3), 1), DType::Int32);
  }

  static Model model(const std::string& policy) {
    random::set_seed(1);
    BertClassifier made({.vocab_size = 10,
                         .hidden_size = 16,
                         .num_hidden_layers = 1,
                         .num_attention_heads = 2,
                         .intermediate_size = 16,
                         .max_position_embeddings = 8,
                         .initializer_range = 0.2},
                        2, {.name = "search"});
    made.set_dtype_policy(policy);
    made.compile({.optimizer = AdamW({.learning_rate = 0.005, .global_clipnorm = 1}),
                  .loss = from_logits(),
                  .metrics = {"accuracy"}});
    return made;
  }

  Tensor x, y;
};

using Transformers = DeviceTest;
ON_EACH_DEVICE(Transformers);

TEST_P(Transformers, TheEncoderGivesWhatTheirsDoes) {
  const Model bert =
      with_weights(Bert(tiny_config(), {.token_types = true, .pooler = true}), "bert.");
  const Tensors outputs =
      bert.predict_all({integers("ids"), integers("types")}, {.device = to_string(device())});
  EXPECT_TRUE(same(outputs[0], array_of(transformers()["last_hidden_state"])));
  EXPECT_TRUE(same(outputs[1], array_of(transformers()["pooler_output"])));
}

TEST_P(Transformers, TheClassifierGivesTheirLogitsWithEachActivation) {
  const Json logits = transformers()["logits_without_types"];
  for (const std::string& activation : logits.keys()) {
    BertConfig config = tiny_config();
    config.hidden_act = activation;
    const Model model = with_weights(BertClassifier(config, 3));
    EXPECT_TRUE(same(model.predict(integers("ids"), {.device = to_string(device())}),
                     array_of(logits[activation]), 2e-6))
        << activation;
  }
}

bool suits(std::string_view policy, Device device) {
  return policy == "float32" || can_multiply(device, DType::BFloat16);
}

TEST_P(Transformers, TrainingHasPyTorchsLosses) {
  for (const auto& [policy, tolerance] : {std::pair{"float32", 1e-4}, {"mixed_bfloat16", 2e-2}}) {
    if (!suits(policy, device())) continue;
    Model model = with_weights(BertClassifier(tiny_config(), 3, {.token_types = true}));
    model.set_dtype_policy(policy);
    model.compile({.optimizer = AdamW({.learning_rate = 0.01,
                                       .weight_decay = 0.1,
                                       .epsilon = 1e-12,
                                       .global_clipnorm = 0.1}),
                   .loss = from_logits()});
    const History history =
        model.fit({integers("ids"), integers("types")}, integers("labels"),
                  {.epochs = 4, .device = to_string(device()), .tf32 = false, .verbose = false});
    EXPECT_TRUE(close(array_of(transformers()["losses"]), history.metrics.at("loss"), tolerance))
        << policy;
  }
}

TEST_P(Transformers, BertLearnsAtSeveralLengthsWithNoWarning) {
  for (const char* policy : {"float32", "mixed_bfloat16"}) {
    if (!suits(policy, device())) continue;
    Model model = Search::model(policy);
    for (const std::int64_t steps : {5, 8}) {
      const Search data(256, steps);
      const History history =
          model.fit(data.x, data.y, {.epochs = 6, .device = to_string(device()), .verbose = false});
      for (const Finding& finding : history.findings) {
        EXPECT_EQ(finding.severity, Severity::Info) << finding.message;
      }
    }
    const Search unseen(64, 7);
    EXPECT_GT(model.evaluate(unseen.x, unseen.y).at("accuracy"), 0.95) << policy;
  }
}

TEST(Bert, HasPyTorchsGradients) {
  const Model model = with_weights(BertClassifier(tiny_config(), 3, {.token_types = true}));
  GradientTape tape;
  const Tensor loss =
      from_logits()(integers("labels"), model({integers("ids"), integers("types")}));
  model.set_weights(tape.gradient(loss, model.weights()));
  std::size_t count = 0;
  for (const HuggingFaceWeight& weight : hugging_face_weights(model)) {
    const Tensors expected = stored_in(transformers()["gradients"], weight);
    for (std::size_t i = 0; i < expected.size(); ++i, ++count) {
      EXPECT_TRUE(same(weight.stored()[i], expected[i], 2e-6)) << weight.names[i];
    }
  }
  EXPECT_EQ(count, transformers()["gradients"].keys().size());
}

TEST(Bert, IsALayerOfAnyModelAndPaddingChangesNothing) {
  const Input ids({kAnySize}, {.dtype = DType::Int32});
  const Model bert = with_weights(Bert(tiny_config()), "bert.");
  const Functional model(ids, GlobalAveragePooling1D()(bert(ids)));
  const Tensor bare = model(Tensor::from<std::int32_t>({2, 7, 3}, {1, 3}));
  const Tensor padded = Tensor::from<std::int32_t>({2, 7, 3, 1, 1}, {1, 5});
  EXPECT_TRUE(same(model(padded), bare));
  EXPECT_TRUE(same(model(Tensor::from<std::int32_t>({2, 7, 3, 5}, {1, 4}),
                         {.lengths = Tensor::from<std::int32_t>({3})}),
                   bare));
  const ScratchFolder folder;
  model.save(folder.path() + "/m.keras");
  EXPECT_TRUE(same(load_model(folder.path() + "/m.keras")(padded), bare));
}

TEST(Bert, AFileKeepsWhichInnerLayersAreFrozenOrMixed) {
  const Search data(32, 6);
  Model model = Search::model("mixed_bfloat16");
  model.get_layer("classifier").set_dtype_policy("float32");
  model.get_layer("bert").set_trainable(false);
  model.fit(data.x, data.y, {.device = "cpu", .verbose = false});
  const ScratchFolder folder;
  model.save(folder.path() + "/m.keras");
  const Model loaded = load_model(folder.path() + "/m.keras");
  EXPECT_EQ(loaded.trainable_weights().size(), 2);
  EXPECT_EQ(loaded.get_layer("bert").dtype_policy(), "mixed_bfloat16");
  EXPECT_EQ(loaded.get_layer("classifier").dtype_policy(), "float32");
  EXPECT_EQ(loaded.setup().optimizer.iterations(), 1);
  EXPECT_TRUE(same(loaded(data.x), model(data.x), 0));
}

TEST(Bert, ResumesToTheSameBitsWithDropout) {
  const Search data(64, 6);
  const ScratchFolder folder;
  const auto trained = [&](std::int64_t epochs, const std::string& run_dir, bool resume) {
    Model model = Search::model("mixed_bfloat16");
    model.fit(data.x, data.y,
              {.epochs = epochs,
               .device = "cpu",
               .verbose = false,
               .run_dir = run_dir,
               .resume = resume});
    return model(data.x);
  };
  trained(1, folder.path(), false);
  EXPECT_TRUE(same(trained(3, folder.path(), true), trained(3, "", false), 0));
}

TEST(Bert, RefusesWhatCannotWork) {
  const auto changed = [](auto BertConfig::*field, auto value) {
    return [=] {
      BertConfig config = tiny_config();
      config.*field = value;
      const BertClassifier model(config, 2);
    };
  };
  EXPECT_TRUE(throws<InputError>(changed(&BertConfig::num_attention_heads, 4), {"multiple"}));
  EXPECT_TRUE(throws<InputError>(changed(&BertConfig::num_hidden_layers, 999), {"1 to 256"}));
  EXPECT_TRUE(throws<InputError>(changed(&BertConfig::pad_token_id, 9), {"pad_token_id"}));
  EXPECT_TRUE(throws<InputError>(changed(&BertConfig::hidden_act, "mish"), {"mish", "gelu_new"}));
  EXPECT_TRUE(throws<InputError>(changed(&BertConfig::hidden_dropout_prob, 1), {"below 1"}));
  EXPECT_TRUE(throws<InputError>(changed(&BertConfig::hidden_size, 1 << 30), {"would take"}));
  const Bert bert(tiny_config());
  const Tensor ids = integers("ids");
  EXPECT_TRUE(throws<InputError>([&] { bert(ones({1, 7})); }, {"6 tokens at most", "got 7"}));
  EXPECT_TRUE(throws<InputError>([&] { bert(ones({4})); }, {"[batch, steps]"}));
  EXPECT_TRUE(throws<InputError>([&] { bert({ids, ids}); }, {"token_types"}));
  EXPECT_TRUE(throws<InputError>([&] { bert(ids + 1); }, {"out of range"}));
}

TEST(MultiHeadAttention, OneProductForAllRolesGivesWhatThreeDo) {
  const MultiHeadAttention layer(2, 3, {.value_dim = 2, .bias_initializer = "uniform"});
  const auto x = [] { return random_floats({2, 4, 5}, 1); };
  EXPECT_TRUE(same(layer(x()), layer({x(), x(), x()})));
  std::vector<Shape> shapes;
  for (const Variable& weight : layer.weights()) shapes.push_back(weight.shape());
  EXPECT_EQ(shapes, (std::vector<Shape>{
                        {5, 2, 3}, {2, 3}, {5, 2, 3}, {2, 3}, {5, 2, 2}, {2, 2}, {2, 2, 5}, {5}}));
}

TEST(MultiHeadAttention, GradientsMatchFiniteDifferences) {
  random::set_seed(2);
  const MultiHeadAttention layer(2, 2, {.use_causal_mask = true, .bias_initializer = "uniform"});
  const Tensor x =
      with_mask(random_floats({2, 3, 4}, 1), length_mask(Tensor::from<int>({3, 2}), 3));
  const auto loss = [&] { return sum(layer(x) * random_floats(x.shape(), 2)); };
  GradientTape tape;
  const Tensor value = loss();
  const Variables weights = layer.weights();
  const Tensors gradients = tape.gradient(value, weights);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const Tensor start = weights[i];
    const Tensor direction = random_floats(start.shape(), i);
    const auto at = [&](double distance) {
      weights[i].assign(start + direction * distance);
      return loss().item();
    };
    EXPECT_NEAR(sum(gradients[i] * direction).item(), (at(0.01) - at(-0.01)) / 0.02, 1e-3) << i;
    at(0);
  }
}

TEST(MultiHeadAttention, DropoutActsOnlyInTrainingAndKeepsTheMean) {
  const MultiHeadAttention layer(2, 2, {.dropout = 0.4, .kernel_initializer = "ones", .seed = 3});
  const Tensor x = broadcast_to(random_floats({1, 3, 2}, 1), {4000, 3, 2}) * 0.5;
  const Tensor dropped = layer(x, {.training = true});
  EXPECT_TRUE(same(layer(x), layer(x), 0));
  EXPECT_FALSE(same(dropped, layer(x, {.training = true}), 0.1));
  EXPECT_TRUE(same(mean(dropped, 0), mean(layer(x), 0), 0.03));
}

TEST(MultiHeadAttention, RefusesInputsThatDoNotFit) {
  const MultiHeadAttention layer(2, 2, {.name = "mix"});
  const Tensor x = ones({2, 3, 4});
  EXPECT_TRUE(throws<InputError>([&] { layer(ones({2, 4})); }, {"\"mix\"", "[batch, steps"}));
  layer(x);
  EXPECT_TRUE(throws<InputError>([&] { layer({x, ones({2, 3, 5})}); }, {"4 features"}));
  EXPECT_TRUE(throws<InputError>([&] { layer({x, x, ones({2, 6, 4})}); }, {"a key for each"}));
  EXPECT_TRUE(throws<InputError>([&] { layer({x, x, x, ones({2, 3})}); }, {"mask", "[2, 3, 3]"}));
  EXPECT_TRUE(throws<InputError>([] { MultiHeadAttention(0, 2); }, {"num_heads"}));
}

TEST_P(Transformers, MixedPrecisionStaysNearFloat32InEveryFamilyOfLayers) {
  if (!can_multiply(device(), DType::BFloat16)) GTEST_SKIP() << "this card has no bfloat16";
  random::set_seed(4);
  Sequential model{Reshape({6}),         Embedding(1000, 8),    Conv1D(8, 2, "relu"),
                   BatchNormalization(), MaxPooling1D(2),       MultiHeadAttention(2, 4),
                   LayerNormalization(), Bidirectional(GRU(4)), Dropout(0),
                   Dense(3, "softmax")};
  // bfloat16 cannot tell these ids apart.
  const Tensor x = floor(random_floats({16, 2, 3}, 1, 900, 1000));
  const Tensor y = mod(arange(16), 3);
  const InferenceOptions on{.device = to_string(device())};
  const Tensor exact = model.predict(x, on);
  model.set_dtype_policy("mixed_bfloat16");
  const Tensor mixed = model.predict(x, on);
  EXPECT_TRUE(same(mixed, exact, 0.01));
  EXPECT_FALSE(same(mixed, exact, 1e-5));
  EXPECT_TRUE(same(sum(mixed, 1), ones({16}), 1e-6));

  model.compile(
      {.optimizer = Adam({.learning_rate = 0.02}), .loss = SparseCategoricalCrossentropy()});
  const History history = model.fit(x, y, {.epochs = 30, .device = on.device, .verbose = false});
  EXPECT_LT(history.metrics.at("loss").back(), 0.1);
  for (const Variable& weight : model.weights()) EXPECT_EQ(weight.dtype(), DType::Float32);
}

TEST(MixedPrecision, RoundsOperandsAndOutputsButKeepsSmallUpdates) {
  const Dense dense(1, "linear", {.use_bias = false, .kernel_initializer = "ones"});
  Sequential model{dense};
  model.set_dtype_policy("mixed_bfloat16");
  const Tensor x = Tensor::from<float>({257}, {1, 1});
  EXPECT_EQ(dense(x).dtype(), DType::BFloat16);
  EXPECT_TRUE(same(model(x), full({1, 1}, 256), 0));
  model.compile({.optimizer = SGD({.learning_rate = 1e-5}), .loss = MeanAbsoluteError()});
  model.fit(ones({1, 1}), zeros({1, 1}), {.epochs = 3, .device = "cpu", .verbose = false});
  EXPECT_TRUE(close(dense.weights()[0], {1 - 3e-5}, 1e-7));
  EXPECT_TRUE(throws<InputError>([&] { model.set_dtype_policy("mixed_float16"); },
                                 {"mixed_float16", "mixed_bfloat16"}));
}

TEST(MixedPrecision, ACardWithoutBFloat16IsRefused) {
  const auto plan = [](const std::string& policy, std::int64_t size, int architecture) {
    const Dense dense(size, "relu", {.kernel_initializer = "zeros"});
    dense.set_dtype_policy(policy);
    Graph graph = trace([&](const Tensors& x) { return dense.call(x); }, {{{size, size}}});
    const cuda::CudaTarget card(architecture, 40);
    cuda::require_precision(run_passes(graph, card, {}), card);
  };
  for (const std::int64_t size : {1, 8, 1024}) {
    EXPECT_TRUE(throws<DeviceError>([&] { plan("mixed_bfloat16", size, 75); },
                                    {"no bfloat16", "7.5", "\"float32\""}))
        << size;
    EXPECT_NO_THROW(plan("mixed_bfloat16", size, 80));
    EXPECT_NO_THROW(plan("float32", size, 75));
  }
}

TEST(MixedPrecision, TheCommandReadsOverridesAndWritesThePolicy) {
  const ScratchFolder folder;
  const std::string data = folder.write_zip(
      "data.npz", {{"x_train.npy", npy_file(ones({4, 2}))}, {"y_train.npy", npy_file(ones({4}))}});
  const std::string json = folder.write("m.json", sequential_json(R"(
      {"class_name": "Dense", "config": {"units": 2, "dtype": {"module": "keras",
          "class_name": "DTypePolicy", "config": {"name": "mixed_bfloat16"}}}},
      {"class_name": "Dense", "config": {"units": 1}})"));
  const auto policies_after = [&](Words flags) {
    const std::string out = folder.path() + "/out.keras";
    flags.insert(flags.begin(), {"train", json, "--data", data, "--device", "cpu", "--out", out});
    EXPECT_TRUE(ends(run("surefit", flags), 0));
    const std::vector<Layer> layers = load_model(out).layers();
    return layers[0].dtype_policy() + " " + layers[1].dtype_policy();
  };
  EXPECT_EQ(policies_after({"--no-tf32"}), "mixed_bfloat16 float32");
  EXPECT_EQ(policies_after({"--dtype-policy", "float32"}), "float32 float32");
  EXPECT_EQ(policies_after({"--dtype-policy", "mixed_bfloat16"}), "mixed_bfloat16 mixed_bfloat16");
  EXPECT_TRUE(ends(run("surefit", {"train", json, "--data", data, "--dtype-policy", "half"}), 2,
                   {"--dtype-policy", "mixed_bfloat16"}));
}

}  // namespace
}  // namespace surefit::testing
