// Runs the examples that were built beside this program.

#include <filesystem>
#include <random>

#include "support/process.h"

namespace surefit::testing {
namespace {

double number_after(const std::string& label, const std::string& text) {
  return std::stod(text.substr(text.find(label) + label.size()));
}

using Examples = DeviceTest;
ON_EACH_DEVICE(Examples);

TEST_P(Examples, TransferLearningLearnsTheNewClasses) {
  // Each of ten classes has its own bright band over noise.
  constexpr std::int64_t kCount = 1200;
  std::mt19937 engine(1);
  std::string images;
  std::string labels;
  for (std::int64_t i = 0; i < kCount; ++i) {
    labels += static_cast<char>(i % 10);
    for (int pixel = 0; pixel < 784; ++pixel) {
      images += static_cast<char>(engine() % 100 + (pixel / 56 == i % 10 + 1 ? 150 : 0));
    }
  }
  const ScratchFolder folder;
  folder.write("train-images-idx3-ubyte", idx_file(0x08, {kCount, 28, 28}, images));
  folder.write("train-labels-idx1-ubyte", idx_file(0x08, {kCount}, labels));
  const Outcome outcome =
      run("examples/transfer_learning", {folder.path()}, {"SUREFIT_DEVICE=" + to_string(device())});
  ASSERT_TRUE(ends(outcome, 0, {"Trainable params: 4,005"}));
  EXPECT_GT(number_after("frozen features:", outcome.out), 0.9);
  EXPECT_GT(number_after("fine-tuning:", outcome.out), 0.9);
}

void expect_iris_learns(const std::string& path, Device device) {
  const Outcome outcome =
      run("examples/iris_custom_loop", {path}, {"SUREFIT_DEVICE=" + to_string(device)});
  ASSERT_TRUE(ends(outcome, 0));
  EXPECT_GT(number_after("accuracy:", outcome.out), 0.95);
  EXPECT_TRUE(message_has(outcome.out, {"radial_basis/centres: [2, 3, 8, 4]"}));
}

TEST_P(Examples, TheCustomLoopLearnsThreeClusters) {
  std::string text = "a,b,c,d,kind\n";
  for (int i = 0; i < 30; ++i) {
    text += fmt::format("{0}.{1},{2},{0},1.{1},kind{0}\n", i % 3, i / 3, i % 3 == 1 ? 4 : 2);
  }
  const ScratchFolder folder;
  expect_iris_learns(folder.write("flowers.csv", text), device());
  const std::string broken = folder.write("broken.csv", text + "1,2,x,4,kind0\n");
  EXPECT_TRUE(ends(run("examples/iris_custom_loop", {broken}), 1, {"line 32"}));
}

TEST_P(Examples, TheCustomLoopLearnsIris) {
  const std::string path = "../shared/data/iris.csv";
  if (!std::filesystem::exists(path)) GTEST_SKIP() << path << " is absent";
  expect_iris_learns(path, device());
}

}  // namespace
}  // namespace surefit::testing
