// The command's files: saved models, predictions, checkpoints and resuming.

#include <csignal>
#include <filesystem>
#include <random>
#include <thread>

#include "io/array.h"
#include "io/zip.h"
#include "support/process.h"
#include "support/run_folder.h"
#include "surefit/data.h"

namespace surefit::testing {
namespace {

namespace fs = std::filesystem;

const std::string kKeras = "tests/formats/files/keras/";

Tensor from_keras(const std::string& name) {
  return read_array(*open_zip_member(kKeras + "mlp.npz", name + ".npy"));
}

std::string member_of(const std::string& path, const std::string& member) {
  return open_zip_member(path, member)->read_rest(1 << 24);
}

class SavedModel : public DeviceTest {
 protected:
  Outcome surefit(const Words& arguments) const {
    return run("surefit", arguments + Words{"--json", "--device", to_string(device())});
  }
  std::string path(const std::string& name) const { return folder.path() + "/" + name; }

  ScratchFolder folder;
  const std::string mlp = kKeras + "mlp.keras";
  const std::string data = kKeras + "mlp.npz";
};
ON_EACH_DEVICE(SavedModel);

TEST_P(SavedModel, TrainsOnAndEvaluatesAsKerasDoes) {
  const std::vector<double> losses = to_doubles(from_keras("losses"));
  const Outcome before = surefit({"evaluate", mlp, "--data", data, "--batch-size=5"});
  ASSERT_TRUE(ends(before, 0, {"x_train.npy"}));
  EXPECT_NEAR(before.json()["test"]["loss"].as<double>(), losses[0], 1e-5);
  EXPECT_EQ(before.json()["samples"].as<int>(), 12);

  ASSERT_TRUE(ends(surefit({"train", mlp, "--data", data, "--epochs=9", "--out", path("m.keras")}),
                   0, {"with its state after 3 steps"}));
  const Outcome after = surefit({"evaluate", path("m.keras"), "--data", data});
  EXPECT_NEAR(after.json()["test"]["loss"].as<double>(), losses[9], 2e-3);
  EXPECT_EQ(run("surefit", {"summary", path("m.keras"), "--json"}).json()["parameters"].as<int>(),
            139);

  for (const char* name : {"adamw", "rmsprop"}) {
    EXPECT_TRUE(ends(surefit({"train", mlp, "--data", data, "--optimizer", name}), 0, {name}));
  }
  for (const char* name : {"mae", "huber"}) {
    EXPECT_TRUE(ends(surefit({"train", kKeras + "nested.keras", "--data", kKeras + "nested.npz",
                              "--loss", name}),
                     0));
  }
}

TEST_P(SavedModel, PredictsToNpyAndCsvFromAnyInputs) {
  const std::string x = npy_file(from_keras("x_train"));
  const std::string json = folder.write("m.json", member_of(mlp, "config.json"));
  for (const Words& source : std::vector<Words>{
           {mlp, "--data", data},
           {mlp, "--data", folder.write("x.npy", x)},
           {mlp, "--data", folder.write_zip("one.npz", {{"arr_0.npy", x}})},
           {mlp, "--data", folder.write_zip("two.npz", {{"x_test.npy", x}, {"x_train.npy", ""}})},
           {json, "--data", data, "--weights", kKeras + "mlp.weights.h5"}}) {
    ASSERT_TRUE(ends(surefit(Words{"predict", "--out", path("p.npy")} + source), 0));
    EXPECT_TRUE(same(load_array(path("p.npy")), from_keras("predictions")));
  }

  ASSERT_TRUE(ends(surefit({"predict", mlp, "--data", data, "--out", path("p.csv")}), 0));
  std::istringstream csv(read_file(path("p.csv")));
  std::string header;
  csv >> header;
  EXPECT_EQ(header, "output_0,output_1,output_2");
  std::vector<float> values;
  for (float value = 0; csv >> value;) {
    values.push_back(value);
    EXPECT_EQ(csv.get(), values.size() % 3 == 0 ? '\n' : ',');
  }
  EXPECT_EQ(values, load_array(path("p.npy")).to_vector<float>());
}

TEST_P(SavedModel, RefusesBadUseBeforeAnyWork) {
  const std::string json = folder.write("m.json", member_of(mlp, "config.json"));
  const std::string x = folder.write("x.npy", npy_file(random_floats({2, 4}, 1)));
  for (const auto& [arguments, message] : std::vector<std::pair<Words, std::string>>{
           {{"train", mlp, "--data", data, "--out", path("no/m.keras")}, "folder does not exist"},
           {{"train", mlp, "--data", data, "--out", path("m.h5")}, "ends in .keras"},
           {{"train", mlp, "--data", data, "--resume"}, "--run-dir"},
           {{"train", mlp, "--data", data, "--run-dir", x}, "cannot be a run's folder"},
           {{"train", mlp, "--data", data, "--weights", kKeras + "nested.keras"},
            "layers/dense/vars/0"},
           {{"profile", mlp, "--data", data, "--out", mlp}, "trains only briefly"},
           {{"profile", mlp, "--data", data, "--weights", x, "--timeline", x}, "is an input"},
           {{"evaluate", json, "--data", data}, "has no weights"},
           {{"evaluate", mlp, "--data", x}, "labels are needed"},
           {{"predict", mlp, "--data", x, "--out", x}, "is an input"},
           {{"predict", mlp, "--data", x, "--out", path("p.txt")}, ".npy or .csv"},
           {{"predict", mlp, "--data", x, "--out", path("p.npy")}, "[None, 5]"}}) {
    const Outcome outcome = surefit(arguments);
    EXPECT_TRUE(ends(outcome, 2, {message}));
    EXPECT_EQ(outcome.err.find("Epoch"), std::string::npos);
  }
  EXPECT_EQ(names_in(folder.path()), (Words{"m.json", "x.npy"}));
}

/// A run with dropout, shuffling, validation and a short last batch.
class Resuming : public SavedModel {
 protected:
  Words command(const std::string& name, std::int64_t epochs) const {
    return {"train",
            model,
            "--data",
            samples,
            "--epochs",
            std::to_string(epochs),
            "--seed=7",
            "--batch-size=7",
            "--validation-split=0.1",
            "--json",
            "--device",
            to_string(device()),
            "--run-dir",
            path(name),
            "--out",
            path(name + ".keras")};
  }

  /// Whether resuming the run "broken" ends as an unbroken run does.
  void expect_same_end(std::int64_t epochs, const Words& messages = {}) const {
    const Outcome resumed = run("surefit", command("broken", epochs) + resume);
    ASSERT_TRUE(ends(resumed, 0, messages));
    Words plain = command("whole", epochs);
    plain.erase(plain.end() - 4, plain.end() - 2);
    const Outcome whole = run("surefit", plain);
    ASSERT_TRUE(ends(whole, 0));
    EXPECT_TRUE(member_of(path("broken.keras"), "model.weights.h5") ==
                member_of(path("whole.keras"), "model.weights.h5"));
    for (const char* name : {"loss", "val_loss"})
      EXPECT_EQ(resumed.series(name), whole.series(name));
    EXPECT_LE(names_beside_records(path("broken")).size(), 4);
  }

  std::string newest() const {
    const Words names = names_beside_records(path("broken"));
    return names.empty() || names.back()[0] == '.' ? "" : path("broken/" + names.back());
  }

  void await_checkpoint(const Process& process) const {
    const std::string before = newest();
    while (process.running() && newest() == before) std::this_thread::yield();
  }

  /// An epoch beyond the one that the newest checkpoint is in.
  std::int64_t later_epoch() const {
    return Json::parse(member_of(newest(), "surefit/run.json"), "run")["epoch"].as<int>() + 2;
  }

  static constexpr std::int64_t kEndless = 1'000'000;
  const Words resume{"--resume"};
  const std::string model = folder.write("model.json", sequential_json(R"(
      {"class_name": "Dense", "config": {"units": 16, "activation": "tanh"}},
      {"class_name": "Dropout", "config": {"rate": 0.3}},
      {"class_name": "Dense", "config": {"units": 2}})"));
  const std::string samples =
      folder.write_zip("data.npz", {{"x_train.npy", npy_file(random_floats({3000, 6}, 1))},
                                    {"y_train.npy", npy_file(random_floats({3000, 2}, 2))}});
};
ON_EACH_DEVICE(Resuming);

// The delays only choose the moments. Whichever they turn out to be, the end must be the same.
TEST_P(Resuming, AfterKillsAtAnyMoment) {
  std::mt19937 engine(3);
  for (int kill = 0; kill < (device().is_gpu() ? 6 : 16); ++kill) {
    Process process("surefit", command("broken", kEndless) + resume);
    if (kill > 2) await_checkpoint(process);
    std::this_thread::sleep_for(
        std::chrono::microseconds(engine() % (kill % 2 == 0 ? 500 : 30000)));
    process.send(SIGKILL);
    ASSERT_TRUE(ends(process.wait(), -SIGKILL));
  }
  expect_same_end(later_epoch(), {"resuming from"});
}

TEST_P(Resuming, AfterCtrlCAndSigterm) {
  for (const int signal : {SIGINT, SIGTERM}) {
    Process process("surefit", command("broken", kEndless) + resume);
    await_checkpoint(process);
    EXPECT_TRUE(ends(run("surefit", command("broken", 1) + resume), 2, {"another run is using"}));
    process.send(signal);
    const Outcome outcome = process.wait();
    ASSERT_TRUE(ends(outcome, -signal, {"--resume"}));
    EXPECT_EQ(outcome.last_finding()["id"].as<std::string>(), "interrupted");
    const Json history = outcome.json()["history"];
    EXPECT_EQ(history.is_empty() ? 0 : outcome.series("loss").size(), later_epoch() - 2);
    EXPECT_FALSE(fs::exists(path("broken.keras")));
  }
  expect_same_end(later_epoch());
}

TEST_P(Resuming, AfterAFullDisk) {
  const auto run_out_of_space = [&] {
    const FileSizeLimit limit(8000);
    return run("surefit", command("broken", 5) + resume);
  };
  EXPECT_TRUE(ends(run_out_of_space(), 1, {"checkpoint-000001.keras: cannot be written"}));
  EXPECT_EQ(names_beside_records(path("broken")), Words{".lock"});
  ASSERT_TRUE(ends(run("surefit", command("broken", 2) + resume), 0, {"from the beginning"}));
  const Words before = names_beside_records(path("broken"));
  EXPECT_TRUE(ends(run_out_of_space(), 1, {"cannot be written", "--resume"}));
  EXPECT_EQ(names_beside_records(path("broken")), before);
  expect_same_end(5, {"after 2 epochs"});
}

TEST_P(Resuming, FromTheCheckpointBeforeADamagedOne) {
  ASSERT_TRUE(ends(run("surefit", command("broken", 2)), 0));
  fs::resize_file(newest(), 5000);
  expect_same_end(3, {"checkpoint-damaged"});
}

TEST_P(Resuming, IsRefusedIfAnyCellOfATableDiffers) {
  const auto resume_on = [&](int changed_label, int changed_input) {
    std::string table = "x,label\n";
    for (int i = 0; i < 5000; ++i)
      table +=
          fmt::format("0.{},{}\n", i % 7 + (i == changed_input), (i + (i == changed_label)) % 2);
    const Words flags{"--data", folder.write("table.csv", table), "--batch-size=500", "--resume"};
    return run("surefit", with_flags(command("broken", 1), flags));
  };
  ASSERT_TRUE(ends(resume_on(-1, -1), 0));
  for (const int row : {2, 2501, 4998}) {
    EXPECT_TRUE(ends(resume_on(row, -1), 2, {"cannot resume"})) << row;
    EXPECT_TRUE(ends(resume_on(-1, row), 2, {"cannot resume"})) << row;
  }
  EXPECT_TRUE(ends(resume_on(-1, -1), 0, {"resuming from"}));
}

TEST_P(Resuming, TakesOnlyTheWeightsThatTheRunBeganWith) {
  ASSERT_TRUE(ends(run("surefit", command("first", 1)), 0));
  ASSERT_TRUE(ends(run("surefit", command("second", 2)), 0));
  const auto resume_with = [&](const std::string& name, std::int64_t epochs,
                               const std::string& file) {
    return run("surefit", command(name, epochs) + Words{"--resume", "--weights", path(file)});
  };
  EXPECT_TRUE(ends(resume_with("first", 3, "second.keras"), 2, {"other weights"}));
  ASSERT_TRUE(ends(resume_with("tuned", 1, "first.keras"), 0, {"from the beginning"}));
  EXPECT_TRUE(ends(resume_with("tuned", 2, "first.keras"), 0, {"after 1 epochs"}));
  EXPECT_TRUE(ends(resume_with("tuned", 3, "second.keras"), 2, {"other weights"}));

  // A run may replace the file that it began with, and be extended more than once.
  fs::copy(path("first.keras"), path("own.keras"));
  for (const std::int64_t epochs : {1, 2, 3})
    EXPECT_TRUE(ends(resume_with("own", epochs, "own.keras"), 0));
}

TEST_P(Resuming, IsRefusedForAnotherRun) {
  ASSERT_TRUE(ends(run("surefit", command("broken", 2)), 0));
  const Words before = names_beside_records(path("broken"));
  const std::string other =
      folder.write_zip("other.npz", {{"x_train.npy", npy_file(random_floats({3000, 6}, 1))},
                                     {"y_train.npy", npy_file(random_floats({3000, 2}, 3))}});
  EXPECT_TRUE(ends(run("surefit", command("broken", 3)), 2, {"an earlier run", "--resume"}));
  for (const auto& [flag, message] :
       std::map<std::string, std::string>{{"--batch-size=8", "batch size: was 7, is now 8"},
                                          {"--optimizer=sgd", "optimizer: was Adam, is now SGD"},
                                          {"--learning-rate=0.5", "learning_rate: was 0.001"},
                                          {"--loss=mae", "loss: was MeanSquaredError"},
                                          {"--validation-split=0.2", "training rows: was 2700"},
                                          {"--seed=8", "seed"},
                                          {"--epochs=1", "has reached epoch 2"},
                                          {"--data=" + other, "training data, array 2"}}) {
    EXPECT_TRUE(
        ends(run("surefit", with_flags(command("broken", 3), {"--resume", flag})), 2, {message}));
  }
  std::string text = read_file(model);
  folder.write("model.json", text.replace(text.find("0.3"), 3, "0.4"));
  EXPECT_TRUE(ends(run("surefit", command("broken", 3) + resume), 2,
                   {"layer 2: rate: was 0.3, is now 0.4"}));
  EXPECT_EQ(names_beside_records(path("broken")), before);
}

}  // namespace
}  // namespace surefit::testing
