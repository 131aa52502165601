// Runs the `surefit` program that was built beside this one.

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <random>

#include "support/process.h"

namespace surefit::testing {
namespace {

std::string dense(int units, const std::string& activation, const std::string& more = "") {
  return fmt::format(
      R"({{"class_name": "Dense", "config": {{"units": {}, "activation": "{}"{}}}}})", units,
      activation, more);
}

class Files {
 protected:
  // Images of four classes, each with its own bright band over noise.
  void write_images(const std::string& split, std::int64_t count) const {
    std::mt19937 engine(count);
    std::string images;
    std::string labels;
    for (std::int64_t i = 0; i < count; ++i) {
      labels += static_cast<char>(engine() % 4);
      for (int pixel = 0; pixel < 784; ++pixel) {
        images += static_cast<char>(engine() % 100 + (pixel / 196 == labels.back() ? 150 : 0));
      }
    }
    folder.write("images/" + split + "-images-idx3-ubyte.gz",
                 gzipped(idx_file(0x08, {count, 28, 28}, images)));
    folder.write("images/" + split + "-labels-idx1-ubyte", idx_file(0x08, {count}, labels));
  }

  std::string images() const {
    write_images("train", 250);
    write_images("t10k", 50);
    return folder.path() + "/images";
  }

  /// Trains on x = [[1], [2], [3], [4]] and `y`.
  Outcome train(const std::string& model, const Tensor& y, const Words& flags = {},
                const Words& settings = {}) const {
    const std::string x = npy_file(Tensor::from<float>({1, 2, 3, 4}, {4, 1}));
    Words arguments{
        "train", folder.write("model.json", model), "--json", "--data",
        folder.write_zip("data.npz", {{"x_train.npy", x}, {"y_train.npy", npy_file(y)}})};
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    Words environment = settings;
    environment.emplace_back("SUREFIT_DEVICE=cpu");  // The first of two entries counts.
    return run("surefit", arguments, environment);
  }

  ScratchFolder folder;
  // y = w x from w = 0, towards y = 2 x.
  const std::string line =
      dense(1, "linear", R"(, "use_bias": false, "kernel_initializer": "zeros")");
  const Tensor doubled = Tensor::from<float>({2, 4, 6, 8});
};

class Command : public ::testing::Test, public Files {};
class Training : public DeviceTest, public Files {};
ON_EACH_DEVICE(Training);

TEST_F(Command, TheNumberOfThreadsDoesNotChangeAResult) {
  const std::string model = folder.write("model.json", sequential_json(R"(
      {"class_name": "Rescaling", "config": {"scale": 0.004}},
      {"class_name": "Conv1D", "config": {"filters": 40, "kernel_size": 3, "activation": "relu"}},
      {"class_name": "BatchNormalization", "config": {}},
      {"class_name": "MaxPooling1D", "config": {}},
      {"class_name": "LSTM", "config": {"units": 20, "dropout": 0.2}},
      {"class_name": "Dense", "config": {"units": 4}})"));
  const Words arguments{"train",   model,        "--data",           images(),
                        "--json",  "--epochs=2", "--batch-size=150", "--device=cpu",
                        "--seed=1"};
  const Outcome alone = run("surefit", arguments, {"SUREFIT_THREADS=1"});
  ASSERT_TRUE(ends(alone, 0));
  for (const char* threads : {"SUREFIT_THREADS=2", "SUREFIT_THREADS=7"}) {
    EXPECT_EQ(run("surefit", arguments, {threads}).series("loss"), alone.series("loss")) << threads;
  }
}

TEST_P(Training, LearnsFromAnIdxFolderAndRepeatsWithASeed) {
  Words arguments{"train",
                  "examples/mnist_mlp.json",
                  "--data",
                  images(),
                  "--json",
                  "--epochs=4",
                  "--device",
                  to_string(device()),
                  "--validation-split=0.2",
                  "--seed=1"};
  const Outcome first = run("surefit", arguments);
  ASSERT_TRUE(ends(first, 0, {"Device: " + to_string(device()), "sparse_categorical", "uint8"}));
  const Json result = first.json();
  EXPECT_EQ(result["device"].as<std::string>(), to_string(device()));
  EXPECT_GT(result["seconds"].as<double>(), 0);
  EXPECT_GT(result["us_per_step"].as<double>(), 0);
  EXPECT_GT(result["test"]["accuracy"].as<double>(), 0.95);
  EXPECT_LT(result["test"]["loss"].as<double>(), first.series("loss")[0]);
  EXPECT_TRUE(result["findings"].is_list());
  for (const char* name : {"loss", "accuracy", "val_loss", "val_accuracy"}) {
    EXPECT_EQ(first.series(name).size(), 4) << name;
  }
  EXPECT_EQ(first.err.find('\r'), std::string::npos);

  EXPECT_EQ(run("surefit", arguments).series("loss"), first.series("loss"));
  arguments.back() = "--seed=2";
  EXPECT_NE(run("surefit", arguments).series("loss"), first.series("loss"));
}

// The loss is 7.5 (2 - w)^2, so a step of plain descent multiplies it by (1 - 15 rate)^2.
TEST_P(Training, FlagsOverrideTheFile) {
  const auto ratio = [&](const std::string& compile_config, Words flags) {
    flags.insert(flags.end(), {"--epochs", "2", "--device", to_string(device())});
    const Outcome outcome = train(sequential_json(line, compile_config), doubled, flags);
    EXPECT_TRUE(ends(outcome, 0));
    EXPECT_NEAR(outcome.series("loss").at(0), 30, 1e-2);
    return outcome.series("loss").at(1) / 30;
  };
  const std::string sgd =
      R"({"loss": "mse", "optimizer": {"class_name": "SGD", "config": {"learning_rate": 0.02}}})";
  EXPECT_NEAR(ratio(sgd, {}), 0.7 * 0.7, 1e-3);
  EXPECT_NEAR(ratio(sgd, {"--learning-rate=0.04", "--learning-rate=0.04"}), 0.4 * 0.4, 1e-3);
  EXPECT_NEAR(ratio(R"({"loss": "hinge", "optimizer": {"class_name": "Lion"}})",
                    {"--optimizer", "sgd", "--loss", "mse"}),
              0.85 * 0.85, 1e-3);
  // Adam's first step is as long as its rate.
  EXPECT_NEAR(ratio("null", {"--learning-rate", "0.5"}), 0.75 * 0.75, 1e-3);
}

TEST_P(Training, ARunThatDivergesFailsWithItsFinding) {
  const Outcome outcome = train(sequential_json(line), doubled,
                                {"--optimizer", "sgd", "--learning-rate", "1e6", "--epochs", "50",
                                 "--device", to_string(device())});
  ASSERT_TRUE(ends(outcome, 1, {outcome.last_finding()["message"].as<std::string>()}));
  EXPECT_EQ(outcome.last_finding()["severity"].as<std::string>(), "error");
  EXPECT_NEAR(outcome.series("loss").at(0), 30, 1e-2);
}

TEST_F(Command, TheLossFollowsFromTheLastLayerAndTheLabels) {
  const Tensor classes = Tensor::from<std::int64_t>({0, 1, 2, 1});
  const Tensor yes_no = Tensor::from<std::int32_t>({0, 1, 1, 0});
  const Tensor one_hot = Tensor::from<float>({1, 0, 0, 1, 0, 1, 1, 0}, {4, 2});
  const Tensor many_hot = Tensor::from<float>({1, 1, 0, 1, 0, 0, 1, 0}, {4, 2});
  const std::vector<std::tuple<std::string, Tensor, std::string>> cases{
      {dense(3, "softmax"), classes, "sparse_categorical_crossentropy,"},
      {dense(3, "linear"), classes, "sparse_categorical_crossentropy from logits"},
      {dense(2, "softmax"), one_hot, "categorical_crossentropy,"},
      {dense(2, "linear"), one_hot, "categorical_crossentropy from logits"},
      {dense(1, "sigmoid"), yes_no, "binary_crossentropy,"},
      {dense(1, "linear"), yes_no, "binary_crossentropy from logits"},
      {dense(2, "linear"), many_hot, "binary_crossentropy from logits"},
      {dense(1, "linear"), doubled, "mean_squared_error"},
      {dense(1, "relu"), yes_no, "mean_squared_error"},
  };
  for (const auto& [layer, labels, loss] : cases) {
    const Outcome outcome = train(sequential_json(layer), labels);
    ASSERT_TRUE(ends(outcome, 0, {"Loss: " + loss}));
    EXPECT_EQ(outcome.json()["history"].find("accuracy").has_value(), loss != "mean_squared_error");
  }
  EXPECT_TRUE(ends(train(sequential_json(dense(1, "softmax")), yes_no), 2, {"sigmoid"}));
  EXPECT_TRUE(ends(train(sequential_json(dense(3, "softmax")), one_hot), 2, {"[4, 3]", "[4, 2]"}));
  EXPECT_TRUE(ends(train(sequential_json(dense(2, "softmax")), classes), 2, {"data.npz"}));
}

TEST_F(Command, ANamedCrossentropyTakesLogitsAndItsAccuracyToo) {
  const std::string model = sequential_json(dense(1, "linear", R"(, "kernel_initializer":
                                            {"class_name": "Constant", "config": {"value": 0.1}})"));
  const Outcome outcome =
      train(model, Tensor::from<float>({1, 1, 1, 0}), {"--loss", "binary_crossentropy"});
  ASSERT_TRUE(ends(outcome, 0, {"from logits"}));
  const auto softplus = [](double x) { return std::log1p(std::exp(x)); };
  EXPECT_NEAR(outcome.series("loss")[0],
              (softplus(-0.1) + softplus(-0.2) + softplus(-0.3) + softplus(0.4)) / 4, 1e-5);
  EXPECT_EQ(outcome.series("accuracy")[0], 0.75);
}

TEST_F(Command, ResultsGoToStandardOutputAndTheRestToStandardError) {
  const std::string test =
      folder.write_zip("test.npz", {{"x_test.npy", npy_file(Tensor::from<float>({1, 1}, {2, 1}))},
                                    {"y_test.npy", npy_file(Tensor::from<float>({3, 5}))}});
  ASSERT_TRUE(ends(train(sequential_json(line), doubled), 0, {"no test samples"}));
  const Outcome outcome =
      run("surefit", {"train", folder.path() + "/model.json", "--data", folder.path() + "/data.npz",
                      "--test", test, "--learning-rate", "0", "--device", "cpu"});
  ASSERT_TRUE(ends(outcome, 0, {"Device: cpu", "Optimizer: adam"}));
  EXPECT_TRUE(message_has(outcome.out, {"Epoch 1: loss 30;", "Test: loss 17\n"}));
}

TEST_F(Command, BadUsageExitsWith2) {
  const std::vector<std::pair<Words, std::string>> cases{
      {{"--epochs", "0"}, "--epochs: expected a whole number of at least 1, got \"0\""},
      {{"--batch-size", "1.5"}, "--batch-size: expected a whole number"},
      {{"--validation-split", "20"}, "--validation-split: expected a fraction"},
      {{"--learning-rate", "nan"}, "--learning-rate: expected a number"},
      {{"--seed=-1"}, "--seed: expected a whole number"},
      {{"--epoch", "3"}, "unexpected argument \"--epoch\""},
      {{"second.json"}, "unexpected argument \"second.json\""},
      {{"--json=false"}, "json"},
      {{"--epochs=2", "--epochs=3"}, R"(--epochs takes one value, but is given as "2" and as "3")"},
      {{"--loss", "mse", "--loss", "mae"}, "--loss takes one value"},
      {{"--data", "other.npz"}, "--data takes one value"},
      {{"--header", "--no-header"}, "excludes"},
      {{"--no-tf32=false"}, "no-tf32"},
      {{"--gradient-accumulation-steps=3", "--epochs=2"}, "has only 2 batches"},
      {{"--device", "tpu"}, "tpu"},
      {{"--optimizer", "best"}, "best"},
      {{"--loss", "least"}, "least"},
  };
  for (const auto& [flags, message] : cases) {
    const Outcome outcome = train(sequential_json(line), doubled, flags);
    EXPECT_TRUE(ends(outcome, 2, {message}));
    EXPECT_TRUE(message_has(outcome.last_finding()["message"].as<std::string>(), {message}));
  }
  EXPECT_TRUE(
      ends(run("surefit", {}), 2,
           {"train, evaluate, predict, summary, export, devices, profile, compare, doctor, run"}));
  EXPECT_TRUE(ends(run("surefit", {"trian"}), 2, {"\"trian\""}));
  EXPECT_TRUE(ends(run("surefit", {"train", "model.json"}), 2, {"--data is required"}));
  EXPECT_TRUE(ends(train(sequential_json(line), doubled, {}, {"SUREFIT_DEVICE=tpu"}), 2,
                   {"SUREFIT_DEVICE"}));
}

TEST_F(Command, FrozenLayersWarnOnlyWhileTheirWeightsAreRandom) {
  const auto warns = [&](const std::string& first, const Words& flags = {}) {
    const Outcome outcome = train(sequential_json(first + "," + line), doubled, flags);
    EXPECT_TRUE(ends(outcome, 0));
    return outcome.err.find("frozen-random-weights") != std::string::npos;
  };
  const std::string frozen = R"(, "trainable": false, "name": "base")";
  const std::string saved = folder.path() + "/saved.keras";
  EXPECT_FALSE(warns(dense(3, "tanh"), {"--out", saved}));
  EXPECT_TRUE(warns(dense(3, "tanh", frozen)));
  EXPECT_FALSE(warns(dense(3, "tanh", frozen), {"--weights", saved}));
  EXPECT_FALSE(warns(dense(3, "tanh", frozen + R"(, "kernel_initializer": "ones")")));
  EXPECT_FALSE(warns(dense(3, "tanh", frozen),
                     {"--no-check=frozen-random-weights", "--no-check=overfitting"}));
}

TEST_F(Command, AFilesAccuracyCutsLogitsAtZero) {
  const std::string model = sequential_json(
      dense(1, "linear",
            R"(, "kernel_initializer": {"class_name": "Constant", "config": {"value": 0.1}})"),
      R"({"loss": {"class_name": "BinaryCrossentropy", "config": {"from_logits": true}},
          "metrics": ["accuracy"]})");
  EXPECT_EQ(train(model, Tensor::from<float>({1, 1, 1, 0})).series("accuracy")[0], 0.75);
}

TEST_F(Command, NamesReachTheTerminalEscaped) {
  const std::string in_json = R"(\u001b[31m\nerror [forged]\u007f\u009b\u202e)";
  const std::string raw = "\x1b[31m\nerror [forged]\x7f\xc2\x9b\xe2\x80\xae";
  const std::string model = folder.write(
      raw + "\xff.json",
      sequential_json(dense(2, "softmax", fmt::format(R"(, "name": "{}")", in_json)),
                      fmt::format(R"({{"metrics": [{{"class_name": "SparseCategoricalAccuracy",
                                      "config": {{"name": "{}"}}}}]}})",
                                  in_json)));
  const std::string data = folder.write(raw + ".csv", "x,label\n1,a\n2,b\n3,a\n4,b\n");
  const std::string run_dir = folder.path() + "/" + raw;
  for (const Words& arguments : std::vector<Words>{
           {"summary", model},
           {"summary", model, "--json"},
           {"train", model, "--data", data, "--out", run_dir + ".keras", "--device=cpu"},
           {"train", model, "--data", data, "--label", "absent"},
           {"profile", model, "--data", data, "--run-dir", run_dir, "--device=cpu"},
           {"compare", run_dir, run_dir},
           {"doctor", "--from", run_dir + ".absent"},
           {raw}}) {
    const Outcome outcome = run("surefit", arguments);
    const std::string shown = outcome.out + outcome.err;
    EXPECT_TRUE(message_has(shown, {in_json})) << arguments[0];
    EXPECT_EQ(shown.find("\nerror [forged]"), std::string::npos) << shown;
    EXPECT_TRUE(std::ranges::all_of(shown, [](char c) {
      return c == '\n' || (c >= ' ' && c <= '~');
    })) << shown;
  }
}

TEST_F(Command, TheReportHasTheFindingsOfTheReaders) {
  std::string table = "a,b,label\n";
  for (int i = 0; i < 30; ++i) table += fmt::format("0.{},{},{}\n", i, i % 3 ? "" : "1.5", i % 2);
  ASSERT_TRUE(
      ends(run("surefit", {"train", folder.write("m.json", sequential_json(dense(2, "softmax"))),
                           "--data", folder.write("d.csv", table), "--on-bad-sample=fill",
                           "--device=cpu", "--run-dir", folder.path() + "/run"}),
           0, {"samples-filled"}));
  EXPECT_TRUE(message_has(read_file(folder.path() + "/run/report.html"), {"samples-filled"}));
}

TEST_F(Command, MalformedFilesExitWith2) {
  const Outcome outcome = train(sequential_json(dense(1, "rleu")), doubled);
  EXPECT_TRUE(ends(outcome, 2, {"model.json: config.layers[0].config.activation", "rleu"}));
  EXPECT_EQ(outcome.last_finding()["id"].as<std::string>(), "bad-input");

  const std::string data = images();
  folder.write("images/t10k-labels-idx1-ubyte", idx_file(0x08, {50}, "abc"));
  EXPECT_TRUE(ends(run("surefit", {"train", "examples/mnist_mlp.json", "--data", data}), 2,
                   {"t10k-labels-idx1-ubyte: at byte 8: expected the 50 bytes"}));
  folder.write("images/t10k-labels-idx1-ubyte", idx_file(0x08, {50}, std::string(50, 10)));
  const Outcome early = run("surefit", {"train", "examples/mnist_mlp.json", "--data", data});
  EXPECT_TRUE(ends(early, 2, {"the test set in " + data, "10"}));
  EXPECT_EQ(early.err.find("Epoch"), std::string::npos);
  EXPECT_TRUE(ends(run("surefit", {"summary", "absent.json"}), 2, {"absent.json", "No such file"}));
}

TEST_F(Command, AnUnusableDeviceFailsWithTheCause) {
  const Words hidden{"CUDA_VISIBLE_DEVICES="};
  const Json listed = run("surefit", {"devices", "--json"}, hidden).json();
  EXPECT_EQ(listed["auto"].as<std::string>(), "cpu");
  const Outcome outcome = train(sequential_json(line), doubled, {"--device", "gpu"}, hidden);
  EXPECT_TRUE(ends(outcome, 1, {listed["gpu_problem"].as<std::string>()}));
  EXPECT_EQ(outcome.last_finding()["id"].as<std::string>(), "device-error");
  EXPECT_FALSE(outcome.json().find("history"));
}

TEST_F(Command, DevicesListsWhatTheLibraryFinds) {
  const Outcome outcome = run("surefit", {"devices"});
  ASSERT_TRUE(ends(outcome, 0));
  const DeviceList list = list_devices();
  EXPECT_TRUE(message_has(outcome.out, {list.gpu_problem}));
  for (const DeviceInfo& info : list.usable) {
    EXPECT_TRUE(message_has(outcome.out, {to_string(info.device), info.name}));
  }
}

TEST_F(Command, SummaryCountsTheWeightsOnceTheInputIsKnown) {
  EXPECT_TRUE(message_has(run("surefit", {"summary", "examples/mnist_mlp.json"}).out,
                          {"mnist_mlp", "Rescaling", "Dropout"}));
  const Json known = run("surefit", {"summary", "examples/mnist_mlp.json", "--json"}).json();
  EXPECT_EQ(known["parameters"].as<int>(), 785 * 128 + 129 * 128 + 129 * 10);
  EXPECT_EQ(known["layers"].items().size(), 7);
  const Outcome open =
      run("surefit", {"summary", folder.write("open.json", sequential_json(line)), "--json"});
  ASSERT_TRUE(ends(open, 0));
  EXPECT_FALSE(open.json().find("parameters"));
}

TEST_F(Command, HelpAndVersion) {
  const Outcome help = run("surefit", {"train", "--help"});
  EXPECT_TRUE(ends(help, 0));
  EXPECT_TRUE(message_has(help.out, {"--validation-split", "MODEL"}));
  EXPECT_TRUE(run("surefit", {"--version"}).out.starts_with("surefit 0."));
}

TEST_P(Training, TheExampleInCppLearns) {
  const Outcome outcome =
      run("examples/mnist_mlp", {images()}, {"SUREFIT_DEVICE=" + to_string(device())});
  ASSERT_TRUE(ends(outcome, 0));
  EXPECT_GT(std::stod(outcome.out.substr(outcome.out.find(':') + 1)), 0.95);
}

TEST_P(Training, TheSequenceExampleLearns) {
  const Outcome outcome =
      run("examples/sequence_classifier", {}, {"SUREFIT_DEVICE=" + to_string(device())});
  ASSERT_TRUE(ends(outcome, 0));
  EXPECT_GT(std::stod(outcome.out.substr(outcome.out.find(':') + 1)), 0.95);
}

TEST_F(Command, TheCifarExampleHasTheWeightsThatItsShapesImply) {
  const Json summary = run("surefit", {"summary", "examples/cifar10_cnn.json", "--json"}).json();
  EXPECT_EQ(summary["parameters"].as<int>(), 28 * 32 + 289 * 64 + 577 * 64 + 1025 * 64 + 65 * 10);
}

}  // namespace
}  // namespace surefit::testing
