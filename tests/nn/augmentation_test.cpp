// What is random in the augmentation layers. Their arithmetic is compared with Keras's in
// layer_families_test.cpp and models/keras_graphs_test.cpp.

#include <map>

#include "support/testing.h"
#include "surefit/augmentation_layers.h"
#include "surefit/compile.h"
#include "surefit/ops.h"

namespace surefit::testing {
namespace {

using Pixels = std::vector<int>;

class Augmentation : public DeviceTest {
 protected:
  static constexpr int kImages = 600;

  /// How often each outcome comes in two compiled calls, on images whose pixels are numbered from
  /// 0.
  static std::map<Pixels, int> outcomes(const Layer& layer, std::int64_t height, std::int64_t width,
                                        bool training = true) {
    // Each image has its own offset, so that a pixel taken from another would show.
    const Tensor offsets = reshape(arange(kImages) * 100, {kImages, 1, 1, 1});
    const Tensor images = offsets + reshape(arange(height * width), {height, width, 1});
    const CompiledFunction call = compile(
        [&](const Tensors& x) { return Tensors{layer(x[0], {.training = training}) - offsets}; },
        {.device = device()});
    std::map<Pixels, int> counts;
    Pixels previous;
    for (int turn = 0; turn < 2; ++turn) {
      const Pixels all = call(Tensors{images})[0].to_vector<int>();
      EXPECT_EQ(all != previous, training || turn == 0);
      const auto size = std::ssize(all) / kImages;
      for (auto first = all.begin(); first != all.end(); first += size)
        ++counts[{first, first + size}];
      previous = all;
    }
    return counts;
  }

  static void expect_evenly(const std::map<Pixels, int>& counts, const std::vector<Pixels>& all) {
    EXPECT_EQ(counts.size(), all.size());
    for (const Pixels& pixels : all) {
      ASSERT_TRUE(counts.contains(pixels)) << ::testing::PrintToString(pixels);
      EXPECT_NEAR(counts.at(pixels), 2.0 * kImages / static_cast<double>(all.size()), 70);
    }
  }
};
ON_EACH_DEVICE(Augmentation);

TEST_P(Augmentation, FlipsEachAxisOfEachImageHalfOfTheTime) {
  const Pixels kept{0, 1, 2, 3, 4, 5};
  const Pixels mirrored{2, 1, 0, 5, 4, 3};
  const Pixels upended{3, 4, 5, 0, 1, 2};
  expect_evenly(outcomes(RandomFlip("horizontal", {.seed = 1}), 2, 3), {kept, mirrored});
  expect_evenly(outcomes(RandomFlip("vertical", {.seed = 2}), 2, 3), {kept, upended});
  const RandomFlip both("horizontal_and_vertical", {.seed = 3});
  expect_evenly(outcomes(both, 2, 3), {kept, mirrored, upended, {5, 4, 3, 2, 1, 0}});
  expect_evenly(outcomes(both, 2, 3, false), {kept});
}

TEST_P(Augmentation, CropsAnyWindowInTrainingAndElseTheCentre) {
  const RandomCrop crop(1, 2, {.seed = 1});
  expect_evenly(outcomes(crop, 2, 4), {{0, 1}, {1, 2}, {2, 3}, {4, 5}, {5, 6}, {6, 7}});
  expect_evenly(outcomes(crop, 3, 4, false), {{5, 6}});
}

TEST_P(Augmentation, ShiftsWithinItsRange) {
  const RandomTranslation shift({0, 0}, {-0.375, 0.375},
                                {.fill_mode = "wrap", .interpolation = "nearest", .seed = 1});
  expect_evenly(outcomes(shift, 1, 4), {{1, 2, 3, 0}, {0, 1, 2, 3}, {3, 0, 1, 2}});
  expect_evenly(outcomes(shift, 1, 4, false), {{0, 1, 2, 3}});
}

TEST_P(Augmentation, DrawsAFactorForEachImage) {
  const Tensor pair = broadcast_to(Tensor::from<float>({100, 120}, {1, 2, 1}), {kImages, 1, 2, 1});
  const auto expect_spread = [&](const Layer& layer, double least, double most) {
    EXPECT_TRUE(same(layer(pair), pair));
    const Tensor second = slice(layer(pair.to(device()), {.training = true}), {{}, {}, {1}});
    EXPECT_NEAR(min(second).item(), least, (most - least) / 50) << layer.name();
    EXPECT_NEAR(max(second).item(), most, (most - least) / 50) << layer.name();
  };
  expect_spread(RandomBrightness(0.2, {.seed = 1}), 69, 171);
  expect_spread(RandomBrightness(0.2, {.value_range = {30, 130}, .seed = 1}), 100, 130);
  expect_spread(RandomContrast(0.5, {.seed = 1}), 115, 125);
  expect_spread(RandomContrast(FactorRange{0.1, 0.8}, {.seed = 1}), 119, 128);
  expect_spread(RandomZoom(0.5, {.seed = 1}), 115, 120);
  expect_spread(RandomRotation(0.25, {.seed = 1}), 110, 120);
}

TEST_P(Augmentation, NoiseHasItsDeviation) {
  const GaussianNoise noise(0.5, {.seed = 1});
  const Tensor x = ones({100, 100}, DType::Float32, device());
  EXPECT_TRUE(same(noise(x), x));
  EXPECT_NEAR(mean(square(noise(x, {.training = true}) - x)).item(), 0.25, 0.01);
}

TEST(AugmentationLayers, TakeImagesOfAnySize) {
  const Symbol images = Input({kAnySize, kAnySize, 3});
  EXPECT_EQ(RandomRotation(0.1)(RandomFlip()(images)).shape(), images.shape());
  EXPECT_EQ(Resizing(4, 5)(images).shape(), (Shape{kAnySize, 4, 5, 3}));
}

TEST(AugmentationErrors, NameTheCause) {
  EXPECT_TRUE(throws<InputError>([] { RandomFlip("sideways"); }, {"mode", "vertical", "sideways"}));
  EXPECT_TRUE(throws<InputError>([] { RandomTranslation(0.1, 4); }, {"width_factor", "-1 to 1"}));
  EXPECT_TRUE(throws<InputError>([] { RandomContrast(-0.5); }, {"factor", "0 to 1"}));
  EXPECT_TRUE(throws<InputError>([] { RandomZoom(1.0); }, {"height_factor", "above -1"}));
  EXPECT_TRUE(throws<InputError>([] { Resizing(2, 2, {.interpolation = "area"}); }, {"area"}));
  EXPECT_TRUE(throws<InputError>(
      [] {
        RandomCrop(5, 2)(ones({1, 4, 4, 3}));
      },
      {"5 by 2", "4 by 4"}));
  EXPECT_TRUE(throws<InputError>(
      [] {
        RandomFlip()(ones({4, 4, 3}));
      },
      {"RandomFlip", "[4, 4, 3]"}));
}

}  // namespace
}  // namespace surefit::testing
