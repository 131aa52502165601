// .keras and .weights.h5 files, against those that make_keras_models.py had Keras write.

#include <cstdlib>
#include <filesystem>
#include <random>

#include "io/array.h"
#include "io/hdf5.h"
#include "io/json.h"
#include "io/zip.h"
#include "support/process.h"
#include "support/run_folder.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

namespace fs = std::filesystem;

const Words kModels{"mlp",        "nested",      "shared", "cnn",
                    "residual",   "masked_lstm", "gru",    "shared_across_models",
                    "transformer"};

std::string fixture(const std::string& name) { return "tests/formats/files/keras/" + name; }

Tensor array_of(const std::string& model, const std::string& name) {
  return read_array(*open_zip_member(fixture(model + ".npz"), name + ".npy"));
}

std::string member_of(const std::string& path, const std::string& member) {
  return open_zip_member(path, member)->read_rest(1 << 20);
}

/// The losses of steps on all the rows.
Tensor step(Model& model, const Tensor& x, const Tensor& y, std::int64_t steps,
            Device device = Device::cpu()) {
  const FitOptions options{.epochs = steps,
                           .batch_size = x.dim(0),
                           .shuffle = false,
                           .device = to_string(device),
                           .tf32 = false,
                           .verbose = false};
  const std::vector<double> losses = model.fit(x, y, options).metrics.at("loss");
  return Tensor::from(std::vector<float>(losses.begin(), losses.end()));
}

/// The bytes of all weights, and of the optimizer's variables if asked.
std::string state_of(const Model& model, bool optimizer = true) {
  std::string bytes;
  for (const Variable& weight : model.weights()) bytes += npy_file(weight.value().to({}));
  if (!optimizer) return bytes;
  for (const Variable& slot : model.setup().optimizer.variables()) {
    bytes += npy_file(slot.value().to({}));
  }
  return bytes;
}

Sequential like_mlp(std::int64_t classes = 3) {
  return {Input({5}), Dense(8, "relu"), Dense(8, "tanh", {.use_bias = false}),
          Dense(classes, "softmax")};
}

using KerasModel = DeviceTest;
ON_EACH_DEVICE(KerasModel);

TEST_P(KerasModel, PredictsAndTrainsOnAsInKerasBeforeAndAfterSaving) {
  const ScratchFolder folder;
  for (const std::string& name : kModels) {
    SCOPED_TRACE(name);
    try {
      const Tensor x = array_of(name, "x_train");
      const Tensor y = array_of(name, "y_train");
      const std::vector<double> losses = to_doubles(array_of(name, "losses"));
      Model model = load_model(fixture(name + ".keras"));
      EXPECT_TRUE(same(model.predict(x, {.device = to_string(device())}),
                       array_of(name, "predictions"), 1e-4));
      EXPECT_EQ(model.setup().optimizer.iterations(), 3);
      EXPECT_TRUE(
          close(step(model, x, y, 4, device()), {losses.begin(), losses.begin() + 4}, 3e-4));

      const std::string path = folder.path() + "/" + name + ".keras";
      model.save(path);
      Model again = load_model(path);
      EXPECT_EQ(state_of(again), state_of(model));
      EXPECT_TRUE(close(step(again, x, y, 6, device()), {losses.begin() + 4, losses.end()}, 3e-4));
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
  }
}

TEST(KerasFile, OtherReleasesFilesPredictAndTrainOnAsThere) {
  const ScratchFolder folder;
  for (const std::string release : {"3.0.0", "3.6.0", "3.16.0"}) {
    SCOPED_TRACE(release);
    const std::string name = "../releases/branches-" + release;
    const Tensor x = array_of(name, "x_train");
    load_model(fixture(name + ".keras")).save(folder.path() + "/again.keras");
    Model model = load_model(folder.path() + "/again.keras");
    EXPECT_TRUE(same(model.predict(x, {.device = "cpu"}), array_of(name, "predictions"), 1e-4));
    EXPECT_TRUE(close(step(model, x, array_of(name, "y_train"), 3),
                      to_doubles(array_of(name, "losses")), 3e-4));
  }
}

/// `branches` of make_release_models.py. Its first two Dense layers have these names, if any.
Model branches(const std::string& first = "", const std::string& second = "") {
  const Input x({3, 2});
  const Symbol dense = Dense(2, "linear", {.name = first})(x);
  const Symbol attended = Flatten()(MultiHeadAttention(1, 2)(Symbols{dense, dense}));
  const Symbol recurrent = LSTM(2)(Masking()(Dense(2, "linear", {.name = second})(x)));
  const Symbol joined = Concatenate()(Symbols{attended, recurrent});
  Model model = Functional(x, Dense(1)(joined));
  model.compile({.optimizer = Adam({.learning_rate = schedules::ExponentialDecay({0.05, 4, 0.5})}),
                 .loss = "mse"});
  return model;
}

TEST(KerasFile, WeightsGoToTheirLayersInAnyReleasesOrder) {
  const ScratchFolder folder;
  for (const std::string release : {"3.0.0", "3.6.0", "3.16.0"}) {
    const std::string name = "../releases/branches-" + release;
    const std::string archive = fixture(name + ".keras");
    const std::string bare = folder.write("m.weights.h5", member_of(archive, "model.weights.h5"));
    const Tensor x = array_of(name, "x_train");
    const std::vector<std::pair<Model, std::string>> cases{
        {branches(), archive},
        {branches(), bare},
        {branches("left", "right"), archive},
        {load_model(fixture("../releases/branches-3.6.0.keras")), bare},
        {load_model(fixture("../releases/branches-3.16.0.keras")), bare}};
    for (auto [model, path] : cases) {
      SCOPED_TRACE(::testing::Message() << release << " in " << path);
      model.load_weights(path);
      EXPECT_TRUE(same(model.predict(x, {.device = "cpu"}), array_of(name, "predictions"), 1e-4));
      EXPECT_TRUE(close(step(model, x, array_of(name, "y_train"), 3),
                        to_doubles(array_of(name, "losses")), 3e-4));
    }
  }
}

TEST(KerasFile, WeightsWhoseOrderNothingShowsAreRefused) {
  const ScratchFolder folder;
  const std::string path = folder.path() + "/m.weights.h5";
  const Model saved = branches("left", "right");
  saved.save_weights(path);
  const Model renamed = branches("one", "other");
  const std::string before = state_of(renamed, false);
  EXPECT_TRUE(throws<InputError>([&] { renamed.load_weights(path); },
                                 {"layers/dense/vars/0", "order the layers", "the names"}));
  EXPECT_EQ(state_of(renamed, false), before);
  const Model again = branches("left", "right");
  again.load_weights(path);
  EXPECT_EQ(state_of(again), state_of(saved));
}

TEST(KerasFile, DamageAmongTheNamesIsAnErrorOrChangesOneName) {
  const std::string whole = write_hdf5({{"a/vars", "first", {}}, {"b/vars", "zweite_ü", {}}});
  using Names = std::map<std::string, std::string>;
  EXPECT_EQ(read_hdf5_names(whole, "f"), (Names{{"a/vars", "first"}, {"b/vars", "zweite_ü"}}));
  int refused = 0;
  for (std::size_t offset = 0; offset < 96; ++offset) {
    std::string damaged = whole;
    damaged.at(whole.find("GCOL") + offset) ^= 0x41;
    try {
      const Names names = read_hdf5_names(damaged, "f");
      EXPECT_TRUE(names.at("a/vars") == "first" || names.at("b/vars") == "zweite_ü") << offset;
    } catch (const InputError& error) {
      EXPECT_TRUE(message_has(error.what(), {"vars", "damaged"}));
      ++refused;
    }
  }
  EXPECT_GT(refused, 16);
}

TEST(KerasFile, ASequentialSaysWhatItWasBuiltFor) {
  const ScratchFolder folder;
  like_mlp().save(folder.path() + "/m.keras");
  const Json config = Json::parse(member_of(folder.path() + "/m.keras", "config.json"), "config");
  const std::vector<Json> shape = config["build_config"]["input_shape"].items();
  ASSERT_EQ(shape.size(), 2);
  EXPECT_TRUE(shape[0].is_null());
  EXPECT_EQ(shape[1].as<int>(), 5);
}

TEST(KerasFile, OursLoadInKerasWithTheOptimizersState) {
  const char* python = std::getenv("SUREFIT_TEST_PYTHON");
  if (python == nullptr) GTEST_SKIP() << "set SUREFIT_TEST_PYTHON to a Python that has Keras 3";

  struct Case {
    Model model;
    Tensor x, y;
  };
  std::map<std::string, Case> cases;
  for (const std::string& name : kModels) {
    if (name == "shared_across_models") continue;  // Keras 3.15 miswires even its own file of it.
    cases.emplace(name, Case{load_model(fixture(name + ".keras")), array_of(name, "x_train"),
                             array_of(name, "y_train")});
  }
  const auto add = [&](const std::string& name, Model model, const Optimizer& optimizer,
                       const Tensor& x) {
    model.compile({.optimizer = optimizer, .loss = "mse", .metrics = {"mae"}});
    cases.emplace(name, Case{model, x, random_floats({x.dim(0), 2}, 1)});
  };
  const Dense frozen(4, "tanh");
  frozen.set_trainable(false);
  add("built_from_data",
      Sequential{Rescaling(0.5, 1), Flatten(), Sequential{Dense(4), LeakyReLU(), frozen},
                 Dropout(0), Dense(2)},
      Adam({.learning_rate = 0.03, .amsgrad = true}), random_floats({8, 2, 3}, 2));
  add("images",
      Sequential{Input({6, 6, 2}), ZeroPadding2D(), Conv2D(3, 3, "tanh"), BatchNormalization(),
                 DepthwiseConv2D(2), AveragePooling2D(2), Conv2DTranspose(2, 2),
                 SeparableConv2D(2, 2), GlobalAveragePooling2D()},
      SGD({.momentum = 0.9}), random_floats({8, 6, 6, 2}, 3));
  const Input tokens({kAnySize});
  const Symbol embedded = Embedding(4, 3, {.mask_zero = true})(tokens);
  const Symbol both = Concatenate()({Bidirectional(GRU(2))(embedded), LSTM(4)(embedded)});
  add("sequences", Functional(tokens, Dense(2)(both + Dense(8)(both))), "rmsprop",
      Tensor::from<std::int32_t>({1, 2, 3, 3, 1, 0, 2, 0, 0}, {3, 3}));
  const Symbol words = Embedding(4, 3, {.mask_zero = true})(tokens);
  const Symbol own = MultiHeadAttention(2, 2, {.use_causal_mask = true})(words);
  const Symbol across = MultiHeadAttention(1, 3)({own, Dense(3)(words), Dense(3)(words)});
  add("attention", Functional(tokens, Dense(2)(GlobalAveragePooling1D()(across))), "sgd",
      Tensor::from<std::int32_t>({1, 2, 3, 3, 1, 0, 2, 0, 0}, {3, 3}));

  const ScratchFolder folder;
  for (auto& [name, item] : cases) {
    // A checkpoint is such a file too.
    const std::string stem = folder.path() + "/" + name;
    item.model.fit(item.x, item.y,
                   {.epochs = 2, .device = "cpu", .verbose = false, .run_dir = stem});
    if (name == "mlp") {
      fs::copy_file(stem + "/" + names_beside_records(stem).back(), stem + ".keras");
    } else {
      item.model.save(stem + ".keras");
    }
    item.model.save_weights(stem + ".weights.h5");
    write_npy(stem + ".x.npy", item.x);
    write_npy(stem + ".y.npy", item.y);
  }
  ASSERT_TRUE(
      ends(run("/usr/bin/env", {python, "tests/formats/run_in_keras.py", folder.path()}), 0));
  for (auto& [name, item] : cases) {
    const std::string stem = folder.path() + "/" + name;
    EXPECT_TRUE(same(item.model.predict(item.x), load_array(stem + ".predictions.npy"), 1e-4))
        << name;
    EXPECT_TRUE(same(step(item.model, item.x, item.y, 5), load_array(stem + ".losses.npy"), 3e-4))
        << name;
  }
}

TEST(KerasFile, WeightsLoadByPositionIntoAModelBuiltInCode) {
  const Tensor x = array_of("mlp", "x_train");
  for (const char* file : {"mlp.weights.h5", "mlp.keras"}) {
    Sequential model = like_mlp();
    model.load_weights(fixture(file));
    EXPECT_TRUE(same(model.predict(x, {.device = "cpu"}), array_of("mlp", "predictions")));

    model.compile({.loss = "sparse_categorical_crossentropy"});
    model.load_weights(fixture(file), {.optimizer = false});
    EXPECT_EQ(model.setup().optimizer.iterations(), 0);
    model.load_weights(fixture(file));
    EXPECT_TRUE(
        same(step(model, x, array_of("mlp", "y_train"), 10), array_of("mlp", "losses"), 1e-4));
  }
}

TEST(KerasFile, WeightsThatDoNotFitAreRefusedByPathAndChangeNothing) {
  const auto refused = [](Sequential model, const Optimizer& optimizer, const Words& parts) {
    model.compile({.optimizer = optimizer, .loss = "mse"});
    const std::string before = state_of(model, false);
    EXPECT_TRUE(throws<InputError>([&] { model.load_weights(fixture("mlp.weights.h5")); }, parts));
    EXPECT_EQ(state_of(model, false), before);
    EXPECT_EQ(model.setup().optimizer.iterations(), 0);
  };
  refused(like_mlp(4), "adam", {"mlp.weights.h5: layers/dense_2/vars/0", "[8, 4]", "[8, 3]"});
  refused({Input({5}), Dense(8), Dense(8), Dense(3)}, "adam", {"layers/dense_1/vars/1", "nothing"});
  refused({Input({5}), Dense(8)}, "adam", {"layers/dense_1/vars/0", "has no weight for"});
  refused({Dense(8)}, "adam", {"has no weights yet"});
  refused(like_mlp(), SGD({.momentum = 0.5}), {"optimizer/vars", "expected 7 values", "got 12"});
  refused(like_mlp(), RMSprop({.momentum = 0.5}), {"optimizer/vars/3", "[8]", "[5, 8]"});
}

TEST(KerasFile, SavesTheSlotsOfTheWeightsThatAreTrainableNow) {
  const ScratchFolder folder;
  Model model = load_model(fixture("mlp.keras"));
  model.layers()[0].set_trainable(false);
  model.save(folder.path() + "/m.keras");
  Model again = load_model(folder.path() + "/m.keras");
  EXPECT_EQ(again.setup().optimizer.variables().size(), 2 + 2 * 3);
  const Tensor x = array_of("mlp", "x_train");
  const Tensor y = array_of("mlp", "y_train");
  EXPECT_TRUE(same(step(again, x, y, 3), step(model, x, y, 3), 0));
}

TEST(KerasFile, RefusesWhatIsNotAModelOrIsUnsupportedByName) {
  const ScratchFolder folder;
  const std::string config = member_of(fixture("mlp.keras"), "config.json");
  const std::string weights = member_of(fixture("mlp.keras"), "model.weights.h5");
  const auto with = [&](const std::string& from, const std::string& to) {
    return folder.write_zip(
        "m.keras",
        {{"config.json", std::string(config).replace(config.find(from), from.size(), to)},
         {"model.weights.h5", weights}},
        true);
  };
  const auto refused = [](const std::string& path, const Words& parts) {
    return throws<InputError>([&] { load_model(path); }, parts);
  };
  EXPECT_TRUE(refused(with("\"Dense\"", "\"Lambda\""), {"m.keras (config.json)", "\"Lambda\""}));
  EXPECT_TRUE(refused(with("\"Adam\"", "\"Lion\""), {"compile_config.optimizer", "\"Lion\""}));
  EXPECT_EQ(state_of(load_model(with("\"Adam\"", "\"Lion\""), {.optimizer = false}), false),
            state_of(load_model(fixture("mlp.keras")), false));
  EXPECT_TRUE(
      refused(folder.write_zip("a.keras", {{"config.json", config}}), {"model.weights.h5"}));
  EXPECT_TRUE(refused(fixture("mlp.npz"), {"config.json", "x_train.npy"}));
  EXPECT_TRUE(refused(fixture("mlp.weights.h5"), {"HDF5", "--weights"}));
}

TEST(KerasFile, NeverFollowsHdf5ToOtherFilesOrPlugIns) {
  for (const auto& [name, message] :
       std::map<std::string, std::string>{{"external_link", "an external link"},
                                          {"soft_link", "a soft link"},
                                          {"cycle", "nested too deeply"},
                                          {"external", "in other files"},
                                          {"virtual", "in other files"},
                                          {"filtered", "chunked or compressed"},
                                          {"unwritten", "does not hold the values"},
                                          {"huge", "does not hold the values"},
                                          {"text", "expected float32"}}) {
    const std::string image = bytes_of(array_of("refused_hdf5", name).to_vector<std::uint8_t>());
    EXPECT_TRUE(throws<InputError>([&] { read_hdf5(image, "file"); }, {"file: w", message}))
        << name;
  }
}

TEST(KerasFile, ADamagedArchiveIsRefusedOrGivesTheSameModel) {
  const ScratchFolder folder;
  const std::string whole = read_file(fixture("mlp.keras"));
  const std::string expected = state_of(load_model(fixture("mlp.keras")));
  std::mt19937 engine(1);
  int refusals = 0;
  for (int trial = 0; trial < 300; ++trial) {
    std::string bytes = whole;
    // Every other trial is in the directory at the end, which no checksum covers.
    const std::size_t place = bytes.size() - 1 - engine() % (trial % 2 == 0 ? 220 : bytes.size());
    bytes[place] = static_cast<char>(bytes[place] ^ 1 << engine() % 8);
    if (trial % 5 == 0) bytes.resize(place);
    try {
      EXPECT_EQ(state_of(load_model(folder.write("m.keras", bytes))), expected) << place;
    } catch (const InputError& error) {
      EXPECT_TRUE(message_has(error.what(), {"m.keras"}));
      ++refusals;
    }
  }
  EXPECT_GT(refusals, 200);

  const std::string weights = read_file(fixture("mlp.weights.h5"));
  for (std::size_t size = 0; size < weights.size(); size += 97) {
    const std::string path = folder.write("m.weights.h5", weights.substr(0, size));
    EXPECT_TRUE(throws<InputError>([&] { like_mlp().load_weights(path); }, {"m.weights.h5"}))
        << size;
  }
}

TEST(Saving, AFullDiskLeavesTheOldFileAndNoOther) {
  const ScratchFolder folder;
  const Model model = like_mlp();
  const std::string archive = folder.write("m.keras", "old");
  const std::string weights = folder.write("m.weights.h5", "old");
  {
    const FileSizeLimit limit(2000);
    EXPECT_TRUE(
        throws<Error>([&] { model.save(archive); }, {"m.keras", "nothing there was changed"}));
    EXPECT_TRUE(throws<Error>([&] { model.save_weights(weights); }, {"m.weights.h5"}));
  }
  EXPECT_EQ(read_file(archive) + read_file(weights), "oldold");
  EXPECT_EQ(names_in(folder.path()), (Words{"m.keras", "m.weights.h5"}));
}

TEST(Saving, KeepsLinksAndPermissionsAndRefusesBadPaths) {
  const ScratchFolder folder;
  const Model model = like_mlp();
  const std::string target = folder.write("deep/m.keras", "old");
  fs::permissions(target, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("deep/m.keras", folder.path() + "/link.keras");
  model.save(folder.path() + "/link.keras");
  EXPECT_EQ(state_of(load_model(target), false), state_of(model, false));
  EXPECT_EQ(fs::status(target).permissions(), fs::perms::owner_read | fs::perms::owner_write);

  const auto refused = [&](const Model& saved, const std::string& name, const std::string& part) {
    return throws<InputError>([&] { saved.save(folder.path() + name); }, {part});
  };
  fs::create_directory(folder.path() + "/folder.keras");
  EXPECT_TRUE(refused(model, "/folder.keras", "got a folder"));
  EXPECT_TRUE(refused(model, "/absent/m.keras", "its folder does not exist"));
  EXPECT_TRUE(refused(model, "/m.h5", "ends in .keras"));
  EXPECT_TRUE(refused(Sequential{Dense(1)}, "/m.keras", "has no weights yet"));
  EXPECT_EQ(names_in(folder.path()), (Words{"deep", "folder.keras", "link.keras"}));
}

}  // namespace
}  // namespace surefit::testing
