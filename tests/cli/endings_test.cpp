// However a run with --out ends, its weights are kept, and only finished ones replace a file.

#include <csignal>
#include <filesystem>
#include <thread>

#include "support/process.h"
#include "surefit/files.h"

namespace surefit::testing {
namespace {

class Ending : public ::testing::Test {
 protected:
  /// A shell's arguments to run `script` in the folder, where "$@" is the command with `flags`.
  Words in_shell(const std::string& script, const Words& flags) const {
    const auto build = std::filesystem::read_symlink("/proc/self/exe").parent_path();
    return Words{"-c",           "cd \"$0\" && " + script,
                 folder.path(),  build / "surefit",
                 "train",        model,
                 "--data",       data,
                 "--device=cpu", "--json"} +
           flags;
  }

  static void await_epoch(const Process& process) {
    while (process.running() && process.err().find("Epoch") == std::string::npos)
      std::this_thread::yield();
  }

  std::int64_t steps_in(const std::string& name) const {
    return load_model(std::filesystem::path(folder.path()) / name).setup().optimizer.iterations();
  }

  ScratchFolder folder;
  const std::string model = folder.write(
      "model.json", sequential_json(R"({"class_name": "Dense", "config": {"units": 2}})"));
  /// An epoch has 4 steps.
  const std::string data =
      folder.write_zip("data.npz", {{"x_train.npy", npy_file(random_floats({128, 3}, 1))},
                                    {"y_train.npy", npy_file(random_floats({128, 2}, 2))}});
};

TEST_F(Ending, ASignalSavesTheWeightsBesideAnUntouchedFile) {
  const std::string good = folder.write("m.keras", "a finished model");
  Words copies;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    Process process("/bin/sh", in_shell("exec \"$@\"", {"--epochs=100000000", "--out=m.keras"}));
    await_epoch(process);
    process.send(signal);
    const Outcome outcome = process.wait();
    ASSERT_TRUE(ends(outcome, -signal, {"Saved the weights so far"}));
    EXPECT_EQ(outcome.last_finding()["id"].as<std::string>(), "interrupted");
    copies.push_back(outcome.json()["unfinished"].as<std::string>());
    EXPECT_GE(steps_in(copies.back()), 4);
  }
  EXPECT_EQ(copies, (Words{"m.unfinished.keras", "m.unfinished-2.keras", "m.unfinished-3.keras"}));
  EXPECT_EQ(read_file(good), "a finished model");
}

// Progress fills the pipe and waits, so the folder goes after training has begun and before it
// ends.
TEST_F(Ending, AFailedLastSaveLeavesTheModelElsewhere) {
  const Outcome outcome = run(
      "/bin/sh",
      in_shell("mkdir gone && { \"$@\" 2>&1 >&3 | { grep -q Epoch; rmdir gone; cat >&2; }; } 3>&1",
               {"--epochs=5000", "--out=gone/m.keras"}));
  EXPECT_TRUE(message_has(outcome.err, {"run-failed", "The trained model is in m.rescued.keras"}));
  EXPECT_EQ(steps_in(outcome.json()["rescued"].as<std::string>()), 4 * 5000);
}

// A file takes the place of the run's folder in one step, so no checkpoint can follow.
TEST_F(Ending, AFailureInTrainingKeepsTheWeights) {
  const Outcome outcome = run(
      "/bin/sh", in_shell("mkdir real && ln -s real run && touch file && "
                          "{ \"$@\" 2>&1 >&3 | { grep -q Epoch; mv -T file run; cat >&2; }; } 3>&1",
                          {"--epochs=5000", "--out=m.keras", "--run-dir=run"}));
  EXPECT_TRUE(message_has(outcome.err, {"Saved the weights so far"}));
  EXPECT_GT(steps_in("m.unfinished.keras"), 0);
  EXPECT_FALSE(std::filesystem::exists(folder.path() + "/m.keras"));
}

TEST_F(Ending, AClosedPipeOrStreamDoesNotEndTraining) {
  for (const char* script : {"\"$@\" 2>&1 | head -n 1", "\"$@\" 2>&- >&-"}) {
    run("/bin/sh", in_shell(script, {"--epochs=5000", "--out=m.keras"}));
    EXPECT_EQ(steps_in("m.keras"), 4 * 5000) << script;
    std::filesystem::remove(folder.path() + "/m.keras");
  }
}

TEST_F(Ending, OutCannotBeALinkToTheData) {
  std::filesystem::create_symlink(data, folder.path() + "/m.keras");
  EXPECT_TRUE(ends(run("/bin/sh", in_shell("\"$@\"", {"--out=m.keras"})), 2, {"is an input"}));
}

}  // namespace
}  // namespace surefit::testing
