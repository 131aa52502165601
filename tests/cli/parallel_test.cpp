// The command under mpirun, and on every GPU.

#include <algorithm>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <sstream>
#include <thread>

#include "keras/checkpoint.h"
#include "support/process.h"
#include "surefit/files.h"
#include "surefit/ops.h"

namespace surefit::testing {
namespace {

/// Empty if it is not on the path.
std::string mpirun() {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::error_code unreadable;
    if (std::filesystem::exists(folder + "/mpirun", unreadable)) return folder + "/mpirun";
  }
  return "";
}

class Parallel : public ::testing::Test {
 protected:
  void SetUp() override {
    if (mpirun().empty()) GTEST_SKIP() << "Open MPI is not installed";
  }

  static Words launch(int ranks) {
    return Words{"--allow-run-as-root", "--oversubscribe", "--bind-to", "none"} +
           Words{"--mca", "pml", "ob1", "--mca", "btl", "self,vader"} +
           Words{"--mca", "oob_tcp_if_include", "lo", "--mca", "odls_base_sigkill_timeout", "2"} +
           Words{"-n", std::to_string(ranks), command()};
  }

  static std::string command() {
    return std::filesystem::read_symlink("/proc/self/exe").parent_path() / "surefit";
  }

  std::string data(const Tensor& labels, const std::string& name = "data.npz") const {
    return folder.write_zip(name,
                            {{"x_train.npy", npy_file(random_floats({labels.dim(0), 6, 3}, 1))},
                             {"y_train.npy", npy_file(labels)}});
  }

  /// 22 rows train, in batches of 10, 10 and 2, and 8 validate.
  Words training(const std::string& layers, const std::string& out) const {
    const std::string model = folder.write("model.json", sequential_json(layers, R"({"optimizer":
        {"class_name": "SGD", "config": {"momentum": 0.9, "global_clipnorm": 1}}})"));
    return {"train",    model,        "--data",          data(classes),
            "--json",   "--epochs=2", "--batch-size=10", "--validation-split=0.25",
            "--seed=3", "--out",      path(out)};
  }

  std::string path(const std::string& name) const { return folder.path() + "/" + name; }

  /// That a run which saved "shared.keras" went as the one that saved "alone.keras".
  void expect_alike(const Outcome& shared, const Outcome& alone, double tolerance) const {
    ASSERT_TRUE(ends(alone, 0));
    ASSERT_TRUE(ends(shared, 0));
    for (const char* name : {"loss", "accuracy", "val_loss", "val_accuracy"})
      EXPECT_TRUE(close(Tensor::from(shared.series(name)), alone.series(name), tolerance)) << name;
    const Variables found = load_model(path("shared.keras")).weights();
    const Variables expected = load_model(path("alone.keras")).weights();
    for (std::size_t i = 0; i < found.size(); ++i)
      EXPECT_TRUE(same(found[i], expected[i], tolerance)) << found[i].name();
    std::filesystem::remove(path("shared.keras"));
  }

  /// Once a checkpoint holds some steps, sends `signal` to rank 1.
  Outcome signalled(const Words& arguments, int signal) const {
    const std::string script = "echo $$ > " + path("pid") + "$OMPI_COMM_WORLD_RANK; exec \"$@\"";
    Words words = launch(2);
    words.insert(words.end() - 1, {"/bin/sh", "-c", script, "sh"});
    Process job(mpirun(), words + arguments);
    const auto has_steps = [&] {
      return std::filesystem::exists(path("run")) &&
             std::ranges::any_of(names_in(path("run")), [](const std::string& name) {
               return name.starts_with("checkpoint-") && name != "checkpoint-000001.keras";
             });
    };
    while (job.running() && !has_steps()) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    if (job.running()) kill(std::stoi(read_file(path("pid1"))), signal);
    return job.wait();
  }

  std::int64_t newest_epoch() const {
    Words names = names_in(path("run"));
    std::erase_if(names, [](const std::string& name) {
      return !name.starts_with("checkpoint-") || !name.ends_with(".keras");
    });
    return read_checkpoint(path("run/" + names.back())).state.epoch;
  }

  ScratchFolder folder;
  const Tensor classes = mod(arange(30), 3);
  const std::string small = R"(
      {"class_name": "Flatten", "config": {}},
      {"class_name": "Dropout", "config": {"rate": 0.3}},
      {"class_name": "Dense", "config": {"units": 3, "activation": "softmax"}})";
  // With a layer that is a bucket of its own.
  const std::string varied = R"(
      {"class_name": "Conv1D", "config": {"filters": 5, "kernel_size": 2}},
      {"class_name": "BatchNormalization", "config": {}},
      {"class_name": "LSTM", "config": {"units": 4, "dropout": 0.2}},
      {"class_name": "Dense", "config": {"units": 512, "activation": "tanh"}},
      {"class_name": "Dense", "config": {"units": 512, "activation": "tanh"}},)" +
                             small;
};

TEST_F(Parallel, RanksGiveTheWeightsAndMetricsOfOneProcess) {
  const Words cpu{"--device=cpu"};
  const Outcome alone = run("surefit", training(varied, "alone.keras") + cpu);
  const Words arguments = training(varied, "shared.keras") + cpu;
  const Outcome two = run(mpirun(), launch(2) + arguments);
  expect_alike(two, alone, 1e-5);
  EXPECT_EQ(two.err.find("Epoch 1/2"), two.err.rfind("Epoch 1/2"));
  EXPECT_TRUE(ends(two, 0, {"in each of 2 ranks"}));
  expect_alike(run(mpirun(), launch(3) + arguments), alone, 1e-5);
  expect_alike(run(mpirun(), launch(3) + arguments, {"SUREFIT_STREAM=1"}), alone, 1e-5);
}

TEST_F(Parallel, EachRankDecodesItsOwnRowsOfAStreamedTable) {
  std::string table = "a,b,label\n";
  for (int row = 0; row < 31; ++row) table += fmt::format("{},{},{}\n", row % 7, row % 5, row % 3);
  const Words more{"--device=cpu", "--data", folder.write("table.csv", table)};
  const Outcome alone = run("surefit", with_flags(training(small, "alone.keras"), more));
  expect_alike(run(mpirun(), launch(3) + with_flags(training(small, "shared.keras"), more),
                   {"SUREFIT_STREAM=1"}),
               alone, 1e-5);
}

TEST_F(Parallel, AKilledRankEndsTheJobAndResumeContinuesIt) {
  const Words more{"--device=cpu", "--no-check=all"};
  const Words arguments = training(small, "shared.keras") + more + Words{"--run-dir", path("run")};
  const Outcome killed = signalled(with_flags(arguments, {"--epochs=100000000"}), SIGKILL);
  EXPECT_NE(killed.status, 0);
  EXPECT_TRUE(message_has(killed.out + killed.err, {"rank 1", "signal 9"}));

  // With another number of ranks, which a checkpoint does not depend on.
  const Words end{fmt::format("--epochs={}", newest_epoch() + 2)};
  const Outcome resumed = run(mpirun(), launch(3) + with_flags(arguments, end) + Words{"--resume"});
  EXPECT_TRUE(ends(resumed, 0, {"resuming from"}));
  expect_alike(resumed, run("surefit", with_flags(training(small, "alone.keras"), more + end)),
               1e-4);
}

TEST_F(Parallel, CtrlCOnOneRankStopsAllWithACheckpoint) {
  const Outcome stopped =
      signalled(with_flags(training(small, "shared.keras"),
                           {"--device=cpu", "--run-dir", path("run"), "--epochs=100000000"}),
                SIGINT);
  EXPECT_NE(stopped.status, 0);
  EXPECT_TRUE(message_has(stopped.err, {"training was interrupted", "--resume"}));
}

TEST_F(Parallel, TheFailureOfOneRankIsReportedByTheFirst) {
  const Words arguments = training(small, "shared.keras") + Words{"--device=cpu"};
  const auto with_second = [&](const Words& more) {
    return run(mpirun(), launch(1) + arguments + Words{":", "-n", "1", command()} +
                             with_flags(arguments, more));
  };
  EXPECT_TRUE(
      ends(with_second({"--data", path("absent.npz")}), 2, {"rank 1 failed", "absent.npz"}));
  EXPECT_TRUE(ends(with_second({"--data", data(2 - classes, "other.npz")}), 2,
                   {"the ranks differ in their data"}));
}

TEST_F(Parallel, DivergenceStopsEveryRankAndOneSavesTheLastGoodWeights) {
  const Words more{"--device=cpu", "--optimizer=sgd", "--learning-rate=1e30", "--loss=mse"};
  const std::string linear = R"({"class_name": "Flatten", "config": {}},
                                {"class_name": "Dense", "config": {"units": 1}})";
  EXPECT_TRUE(
      ends(run(mpirun(), launch(2) + training(linear, "m.keras") + more), 1, {"non-finite"}));
  EXPECT_EQ(names_in(folder.path()), (Words{"data.npz", "m.last-good.keras", "model.json"}));
}

TEST_F(Parallel, AnotherLauncherIsRefusedUnlessItsRunsAreMeantToBeSeparate) {
  const Words arguments = training(small, "alone.keras") + Words{"--device=cpu"};
  EXPECT_TRUE(ends(run("surefit", arguments, {"PMI_SIZE=2"}), 2, {"2 copies", "Open MPI"}));
  EXPECT_TRUE(ends(run("surefit", arguments, {"PMI_SIZE=2", "SUREFIT_PARALLEL=never"}), 0));
}

class EveryCard : public Parallel {
  void SetUp() override {}
};

// With one card, SUREFIT_PARALLEL sends it through NCCL as a communicator of one rank.
TEST_F(EveryCard, GpusLinkedByNcclGiveTheWeightsOfOne) {
  SKIP_WITHOUT_GPU();
  const Outcome alone = run("surefit", training(varied, "alone.keras") + Words{"--device=gpu"});
  const Words arguments = training(varied, "shared.keras");
  const Words every = arguments + Words{"--device=gpu:all"};
  const Words forced{"SUREFIT_PARALLEL=always"};
  const Outcome printed = run("surefit", every, forced + Words{"SUREFIT_PRINT_GRAPHS=1"});
  EXPECT_NE(printed.err.find("all_reduce"), std::string::npos);
  expect_alike(printed, alone, 2e-3);
  expect_alike(run("surefit", every, forced + Words{"SUREFIT_STREAM=1"}), alone, 2e-3);
  if (mpirun().empty()) GTEST_SKIP() << "Open MPI is not installed";
  const int cards = static_cast<int>(list_devices().usable.size()) - 1;
  expect_alike(run(mpirun(), launch(cards) + arguments + Words{"--device=gpu"}, forced), alone,
               2e-3);
}

}  // namespace
}  // namespace surefit::testing
