// `surefit train` on images: with a backbone, and without a MODEL.

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <random>

#include "io/encoding.h"
#include "models/vision/backbone.h"
#include "support/process.h"
#include "surefit/conv_layers.h"
#include "surefit/files.h"

namespace surefit::testing {
namespace {

constexpr const char* kResNet = "tests/vision/files/resnet";

/// A BMP file of noise in which one channel stands out.
std::string tinted(int channel, std::mt19937& random, int height = 12, int width = 16) {
  std::string bytes = "BM" + bytes_of<std::int32_t>({54 + height * width * 3, 0, 54, 40, width,
                                                     height, 1 + (24 << 16), 0, 0, 0, 0, 0, 0});
  for (int i = 0; i < height * width * 3; ++i)
    bytes += static_cast<char>(random() % 128 + (2 - i % 3 == channel ? 120 : 0));
  return bytes;
}

class Photos : public ::testing::Test {
 protected:
  void SetUp() override {
    for (int i = 0; i < 60; ++i) {
      const char* colour = std::array{"red", "green", "blue"}[i % 3];
      work.write(fmt::format("photos/{}/{}/{}.bmp", i < 45 ? "train" : "test", colour, i),
                 tinted(i % 3, random));
    }
  }

  std::string at(const std::string& name) const { return work.path() + "/" + name; }

  Outcome train(const std::string& model, const Words& flags = {}) const {
    Words command{"train", model};
    if (model.empty()) command.pop_back();
    return run("surefit",
               with_flags(command + Words{"--data", at("photos"), "--out", at("out.keras"),
                                          "--seed", "1", "--json", "--device", "cpu"},
                          flags));
  }

  static double accuracy(const Outcome& outcome) {
    return outcome.json()["test"]["accuracy"].as<double>();
  }

  /// A .keras file with this many outputs. Its bias shows that it was trained, if it is not 0.
  std::string keras_file(std::int64_t outputs, bool is_trained = true) const {
    const Initializer bias =
        is_trained ? initializers::RandomNormal({.seed = 1}) : Initializer("zeros");
    Sequential{Input({kAnySize, kAnySize, 3}), Rescaling(1.0 / 255),
               Conv2D(8, 3, "relu",
                      {.kernel_initializer = initializers::HeNormal(1), .bias_initializer = bias}),
               GlobalAveragePooling2D(), Dense(outputs, "softmax")}
        .save(at("backbone.keras"));
    return at("backbone.keras");
  }

  static Tensors backbone_in(const std::string& path) {
    return load_model(path).get_layer("backbone").get_weights();
  }

  ScratchFolder work;
  std::mt19937 random{1};
};

TEST_F(Photos, AFolderGetsANewHeadAndIsFineTuned) {
  const Outcome outcome = train(kResNet, {"--epochs", "2", "--run-dir", at("run")});
  ASSERT_TRUE(ends(outcome, 0, {"ResNet of 3 blocks", "central 24x24", "fine-tuning", "shifted"}));
  EXPECT_EQ(accuracy(outcome), 1);
  const Model saved = load_model(at("out.keras"));
  EXPECT_EQ(saved.class_names(), (Words{"blue", "green", "red"}));
  EXPECT_EQ(saved.encoding()->pixels, (PixelRules{.crop_to_aspect_ratio = true, .bicubic = true}));

  // The first convolution has moved, and the batch normalization after it has not.
  ASSERT_TRUE(outcome.json()["fine_tuned"].as<bool>());
  const Tensors before = vision::backbone_of_folder(kResNet).network.get_weights();
  const Tensors after = backbone_in(at("out.keras"));
  EXPECT_FALSE(same(after[0], before[0], 1e-6));
  for (int i = 1; i <= 4; ++i) EXPECT_TRUE(same(after[i], before[i], 0));

  const Outcome later =
      run("surefit", {"evaluate", at("out.keras"), "--data", at("photos"), "--json"});
  EXPECT_NEAR(later.json()["test"]["loss"].as<double>(),
              outcome.json()["test"]["loss"].as<double>(), 1e-5);
  const Outcome resumed = train(
      kResNet, {"--epochs", "2", "--run-dir", at("run"), "--resume", "--out", at("again.keras")});
  ASSERT_TRUE(ends(resumed, 0));
  EXPECT_TRUE(same(backbone_in(at("again.keras"))[0], after[0], 0));

  // The result is a model like any other, and its learning rate is not the schedule's last.
  const Outcome more = train(at("out.keras"), {"--out", at("more.keras")});
  ASSERT_TRUE(ends(more, 0, {"encoding-reused"}));
  EXPECT_FALSE(same(backbone_in(at("more.keras"))[0], after[0], 1e-7));
}

TEST_F(Photos, FineTuningThatDoesHarmIsUndone) {
  const Tensors before = vision::backbone_of_folder("tests/vision/files/vit").network.get_weights();
  for (const Words& flags :
       {Words{"--learning-rate", "3", "--epochs", "1"}, Words{"--head-only"}}) {
    const Outcome outcome = train("tests/vision/files/vit", flags);
    ASSERT_TRUE(ends(outcome, 0, {"ViT of 2 layers"}));
    EXPECT_EQ(accuracy(outcome), 1);
    const Tensors after = backbone_in(at("out.keras"));
    for (std::size_t i = 0; i < before.size(); ++i) EXPECT_TRUE(same(after[i], before[i], 0));
  }
}

TEST_F(Photos, TheHeadAloneIsGuardedToo) {
  for (int i = 0; i < 160; ++i)
    work.write(fmt::format("rare/{}/{}.bmp", i < 10, i), tinted(i < 10 ? 1 : 0, random));
  EXPECT_TRUE(ends(train(kResNet, {"--data", at("rare"), "--head-only", "--epochs", "3"}), 0,
                   {"class-imbalance"}));
}

TEST_F(Photos, WithoutAModelArraysOfPixelsAreImagesToo) {
  std::string pixels, labels;
  for (int i = 0; i < 60; ++i) {
    labels += static_cast<char>(i / 20);
    for (int place = 0; place < 64; ++place)
      pixels += static_cast<char>(random() % 60 + (place % (2 + i / 20) == 0 ? 150 : 0));
  }
  const std::string path =
      work.write_zip("digits.npz", {{"x_train.npy", npy_file("|u1", {60, 8, 8}, pixels)},
                                    {"y_train.npy", npy_file("|u1", {60}, labels)}});
  const Outcome outcome = train("", {"--data", path, "--epochs", "10"});
  ASSERT_TRUE(ends(outcome, 0, {"convolutional"}));
  EXPECT_EQ(std::ranges::max(outcome.series("val_accuracy")), 1);
}

TEST_F(Photos, AKerasFileGetsANewHeadOnlyIfItsOwnDoesNotSuit) {
  const Words small{"--image-size", "8x8", "--epochs", "2"};
  const Outcome outcome = train(keras_file(10), small);
  ASSERT_TRUE(ends(outcome, 0, {"without its head", "8 features into 3 outputs", "0 to 255"}));
  EXPECT_EQ(accuracy(outcome), 1);
  ASSERT_TRUE(ends(train(keras_file(3), small), 0, {"Optimizer: adam"}));
  EXPECT_EQ(load_model(at("out.keras")).layers().size(), 4);
  EXPECT_TRUE(ends(train(keras_file(2, false), small), 0, {"backbone-untrained"}));
}

TEST_F(Photos, WithoutAModelASmallNetworkLearns) {
  const Outcome outcome = train("", {"--epochs", "10"});
  ASSERT_TRUE(ends(outcome, 0, {"convolutional", "Validation: 9 of the 45", "shifted"}));
  EXPECT_EQ(accuracy(outcome), 1);
  EXPECT_GT(load_model(at("out.keras")).setup().optimizer.learning_rate(), 0);
}

TEST_F(Photos, WithoutAModelLargeImagesAreReadSmaller) {
  for (int i = 0; i < 6; ++i)
    work.write(fmt::format("large/{}/{}.bmp", i % 2, i), tinted(i % 2, random, 180, 320));
  EXPECT_TRUE(ends(train("", {"--data", at("large"), "--epochs", "1"}), 0, {"72 high, 128 wide"}));
}

TEST_F(Photos, AmountsInATableArePredictedInTheirUnits) {
  std::string table = "file,price\n";
  for (int i = 0; i < 45; ++i) {
    table += fmt::format("photos/train/{}/{}.bmp,{}\n", std::array{"red", "green", "blue"}[i % 3],
                         i, 500'000.5 + 1000 * (i % 3));
  }
  const std::string path = work.write("prices.csv", table);
  ASSERT_TRUE(
      ends(train(keras_file(10), {"--data", path, "--image-size", "8x8"}), 0, {"1 output"}));
  const Outcome scored = run("surefit", {"evaluate", at("out.keras"), "--data", path, "--json"});
  // The loss is the share of the labels' variance that is left.
  EXPECT_LT(scored.json()["test"]["loss"].as<double>(), 0.2);
}

TEST_F(Photos, MistakesAreNamed) {
  EXPECT_TRUE(ends(train(kResNet, {"--optimizer", "sgd"}), 2, {"--optimizer", "transfer"}));
  EXPECT_TRUE(ends(train("", {"--head-only"}), 2, {"--head-only", "backbone"}));
  const std::string table = work.write("table.csv", "a,label\n1,x\n2,y\n3,x\n");
  EXPECT_TRUE(ends(train(kResNet, {"--data", table}), 2, {"trained on images"}));
  work.write("one/cat/1.bmp", tinted(0, random));
  EXPECT_TRUE(ends(train(kResNet, {"--data", at("one")}), 2, {"\"cat\"", "two classes"}));
  EXPECT_FALSE(std::filesystem::exists(at("out.keras")));
}

}  // namespace
}  // namespace surefit::testing
