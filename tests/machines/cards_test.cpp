// Small, slow, old and faulty cards, on the emulator in tests/emulator.

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "core/os/shared_library.h"
#include "support/process.h"
#include "surefit/memory.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

const std::string& emulator_folder() {
  static const std::string folder = os::file_of_this_code().parent_path() / "emulator";
  return folder;
}

/// This process's card is the emulated one.
class EmulatedCard : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!os::SharedLibrary(emulator_folder() + "/libcuda.so.1").is_open())
      GTEST_SKIP() << "this build has no emulator";
    setenv("SUREFIT_CUDA_PATH", emulator_folder().c_str(), 1);
    setenv("SUREFIT_THREADS", "1", 1);  // With many, no job that the emulator can do wants a GPU.
    unsetenv("SUREFIT_DEVICE");
  }
  void TearDown() override {
    set_gpu_memory_limit({});
    for (const std::string& name : names_) unsetenv(name.c_str());
  }

  void set(const std::string& name, const std::string& value) {
    setenv(names_.emplace_back(name).c_str(), value.c_str(), 1);
  }

  std::string scratch(const std::string& name) const { return folder_.path() + "/" + name; }

  Outcome train(const std::string& layers, const Words& flags, const Words& settings) const {
    return run_command("train", layers, flags, settings);
  }

  /// The command, on a card of its own.
  Outcome run_command(const std::string& verb, const std::string& layers, const Words& flags,
                      const Words& settings) const {
    const std::string model = folder_.write("model.json", sequential_json(layers));
    const std::string data =
        folder_.write_zip("data.npz", {{"x_train.npy", npy_file(random_floats({8, 2, 3}, 1))},
                                       {"y_train.npy", npy_file(mod(arange(8), 3))}});
    return run("surefit",
               Words{verb, model, "--data", data, "--json", "--seed=1", "--batch-size=4"} + flags,
               settings + Words{"LD_LIBRARY_PATH=" + emulator_folder()});
  }

 private:
  ScratchFolder folder_;
  std::vector<std::string> names_;
};

class StopAfterTwoEpochs final : public Callback {
  void on_epoch_end(std::int64_t epoch, Logs& /*logs*/) override {
    if (epoch == 1) stop_training();
  }
};

struct Trained {
  Model model;
  History history;
};

/// So many epochs are asked for that "auto" wants a GPU.
Trained fit_long(const std::string& device, const std::string& activation = "tanh") {
  random::set_seed(1);
  Sequential model{Dense(96, activation), Dropout(0.2), Dense(1)};
  model.compile({.optimizer = "sgd", .loss = "mse"});
  FitOptions options{.epochs = 100'000'000, .batch_size = 256, .validation_split = 0.25};
  options.device = device;
  options.tf32 = options.verbose = false;
  options.callbacks = {StopAfterTwoEpochs()};
  return {model, model.fit(random_floats({800, 64}, 1), random_floats({800, 1}, 2), options)};
}

std::string why_it_left(const History& history) {
  const auto found = std::ranges::find(history.findings, "gpu-unusable", &Finding::id);
  return found == history.findings.end() ? "" : found->message;
}

void expect_same_training(const Trained& found, const Trained& expected) {
  for (const char* name : {"loss", "val_loss"}) {
    EXPECT_TRUE(close(Tensor::from(found.history.metrics.at(name)),
                      expected.history.metrics.at(name), 1e-4));
  }
  for (std::size_t i = 0; i < found.model.weights().size(); ++i) {
    EXPECT_TRUE(same(found.model.weights()[i].value().to(Device::cpu()),
                     expected.model.weights()[i], 1e-4));
  }
}

// The memory runs out at another point under each cap: as the card is chosen, as the data and the
// plans are put there, in a check, or in validation.
TEST_F(EmulatedCard, AutoFinishesAlikeUnderAnyCap) {
  const Trained expected = fit_long("cpu");
  std::vector<bool> took_gpu;
  for (std::int64_t bytes = 1 << 16; bytes < 1 << 25; bytes += bytes / (bytes < 1 << 20 ? 6 : 1)) {
    SCOPED_TRACE(bytes);
    set_gpu_memory_limit(gpu_memory_in_use() + bytes);
    const Trained found = fit_long("auto");
    expect_same_training(found, expected);
    took_gpu.push_back(found.history.device.is_gpu());
    EXPECT_EQ(why_it_left(found.history).find("cannot hold") == std::string::npos, took_gpu.back());
  }
  EXPECT_FALSE(took_gpu.front());
  EXPECT_TRUE(took_gpu.back());
}

TEST_F(EmulatedCard, AStreamLosesNoBatchWhenItLeavesTheCard) {
  set("SUREFIT_STREAM", "1");
  const Trained expected = fit_long("cpu");
  // Each of the four staging buffers takes 2 MiB when it is first sent.
  for (const std::int64_t mebibytes : {1, 3, 5}) {
    set_gpu_memory_limit(gpu_memory_in_use() + (mebibytes << 20));
    const Trained found = fit_long("auto");
    expect_same_training(found, expected);
    EXPECT_TRUE(message_has(why_it_left(found.history), {"training goes on with the CPU"}));
  }
}

TEST_F(EmulatedCard, EvaluateAndPredictLeaveACardThatHasFilledUp) {
  const Tensor x = random_floats({4096, 64}, 3);
  const Tensor y = random_floats({4096, 1}, 4);
  const Model expected = fit_long("cpu").model;
  std::vector<std::string> found;
  InferenceOptions options{.batch_size = 4096};
  options.on_finding = [&](const Finding& finding) { found.push_back(finding.id); };
  for (const bool predicts : {true, false}) {
    set_gpu_memory_limit({});
    const Trained trained = fit_long("auto");
    ASSERT_TRUE(trained.history.device.is_gpu());
    set_gpu_memory_limit(gpu_memory_in_use() + (100 << 10));
    if (predicts) {
      EXPECT_TRUE(same(trained.model.predict(x, options), expected.predict(x), 1e-4));
    } else {
      EXPECT_NEAR(trained.model.evaluate(x, y, options).at("loss"),
                  expected.evaluate(x, y).at("loss"), 1e-4);
    }
    EXPECT_EQ(std::exchange(found, {}), std::vector<std::string>{"gpu-unusable"});
  }
}

TEST_F(EmulatedCard, AKernelThatDoesNotCompileSendsAutoToTheCpu) {
  const ScratchFolder cache;
  set("SUREFIT_CACHE_DIR", cache.path());
  set("SUREFIT_EMULATED_REFUSAL", "op::expm1");
  const Trained found = fit_long("auto", "elu");
  EXPECT_TRUE(message_has(why_it_left(found.history), {"with the CPU", "could not compile"}));
  EXPECT_FALSE(found.history.device.is_gpu());
  expect_same_training(found, fit_long("cpu", "elu"));
  EXPECT_TRUE(throws<DeviceError>([] { fit_long("gpu", "elu"); }, {"an emulated error"}));
}

TEST_F(EmulatedCard, AutoPassesOverACardThatIsSlowerThanTheCpu) {
  set("SUREFIT_EMULATED_MULTIPROCESSORS", "1");
  set("SUREFIT_EMULATED_KILOHERTZ", "1000");
  const History history = fit_long("auto").history;
  EXPECT_FALSE(history.device.is_gpu());
  EXPECT_EQ(why_it_left(history), "");
}

constexpr const char* kWideLstm = R"(
    {"class_name": "LSTM", "config": {"units": 260}},
    {"class_name": "Dense", "config": {"units": 3, "activation": "softmax"}})";

TEST_F(EmulatedCard, AWideLayerTrainsAlikeWithPascalsKernels) {
  const Outcome expected = train(kWideLstm, {"--device=cpu"}, {});
  const Outcome found =
      train(kWideLstm, {"--device=gpu", "--no-check=all"}, {"SUREFIT_CUDA_ARCH=61"});
  ASSERT_TRUE(ends(found, 0));
  EXPECT_TRUE(close(Tensor::from(found.series("loss")), expected.series("loss"), 1e-5));
  EXPECT_TRUE(ends(train(kWideLstm, {"--device=gpu"}, {"SUREFIT_CUDA_ARCH=120"}), 2,
                   {"SUREFIT_CUDA_ARCH", "from 50 to this card's 90"}));
}

// The verifier compares every kernel with the CPU's as well.
TEST_F(EmulatedCard, AWideLayerTrainsAlikeWithOrWithoutCooperativeLaunches) {
  const Outcome expected = train(kWideLstm, {"--device=cpu"}, {});
  for (const char* card :
       {"SUREFIT_EMULATED_MULTIPROCESSORS=6", "SUREFIT_EMULATED_COOPERATION=0"}) {
    const Outcome found = train(kWideLstm, {"--device=gpu"}, {card});
    ASSERT_TRUE(ends(found, 0)) << card;
    EXPECT_TRUE(close(Tensor::from(found.series("loss")), expected.series("loss"), 1e-4)) << card;
  }
}

constexpr const char* kLinear = R"(
    {"class_name": "Flatten", "config": {}},
    {"class_name": "Dense", "config": {"units": 3, "activation": "softmax"}})";

TEST_F(EmulatedCard, SeveralCardsTrainBesideAnUnusableFirstOne) {
  const Outcome expected = train(kLinear, {"--device=cpu"}, {});
  const std::string cards = "SUREFIT_EMULATED_CARDS=kff";
  for (const Outcome& found : {train(kLinear, {"--device=gpu:all"}, {cards}),
                               train(kLinear, {}, {cards, "SUREFIT_DEVICE=gpu:all"})}) {
    ASSERT_TRUE(ends(found, 0, {"gpu:1", "with 1 more"}));
    EXPECT_TRUE(close(Tensor::from(found.series("loss")), expected.series("loss"), 1e-3));
  }
}

TEST_F(EmulatedCard, KernelsAreProfiledBesideAnUnusableFirstCard) {
  const Outcome found =
      run_command("profile", kLinear, {"--device=gpu:1", "--timeline", scratch("t")},
                  {"SUREFIT_EMULATED_CARDS=kf"});
  ASSERT_TRUE(ends(found, 0));
  EXPECT_EQ(found.err.find("profile-incomplete"), std::string::npos) << found.err;
  EXPECT_TRUE(message_has(read_file(scratch("t")), {"sum in the step"}));
}

TEST_F(EmulatedCard, ABrokenLinkEndsTheRun) {
  // The first exchange is the communicators' own test.
  for (const char* exchange : {"1", "40"}) {
    const Words settings{"SUREFIT_EMULATED_CARDS=ff",
                         std::string("SUREFIT_EMULATED_BROKEN_LINK=") + exchange};
    const Outcome outcome = train(kLinear, {"--device=gpu:all", "--epochs=50"}, settings);
    EXPECT_TRUE(ends(outcome, 1, {"the link between the GPUs broke"})) << exchange;
  }
}

}  // namespace
}  // namespace surefit::testing
