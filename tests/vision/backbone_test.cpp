// Backbones against transformers and timm, whose features make_folders.py wrote down.

#include "models/vision/backbone.h"

#include <filesystem>

#include "io/json.h"
#include "support/files.h"
#include "support/testing.h"
#include "surefit/conv_layers.h"
#include "surefit/files.h"
#include "surefit/normalization_layers.h"
#include "surefit/reshaping_layers.h"

namespace surefit::testing {
namespace {

namespace fs = std::filesystem;
using vision::Backbone;

const std::string kFiles = "tests/vision/files/";

Functional from_pixels(const Backbone& backbone) {
  const auto [height, width, channels] = backbone.preprocessing.read;
  const Input pixels({height, width, channels});
  return {pixels, backbone.network(preprocessed(pixels, backbone.preprocessing))};
}

Tensor photo_for(const Backbone& backbone) {
  const ImageShape& shape = backbone.preprocessing.read;
  std::vector<std::uint8_t> pixels(shape.bytes());
  decode_image(read_file(kFiles + "photo.png"), shape, pixels.data(), backbone.preprocessing.rules);
  return Tensor::from(pixels, {1, shape.height, shape.width, shape.channels});
}

using Backbones = DeviceTest;
ON_EACH_DEVICE(Backbones);

TEST_P(Backbones, GiveTheirLibrariesFeaturesOfAPhotoAfterSaving) {
  const Json expected = Json::parse(read_file(kFiles + "expected.json"), "expected.json");
  const ScratchFolder work;
  ASSERT_EQ(expected.keys().size(), 8);
  for (const std::string& name : expected.keys()) {
    std::vector<double> features;
    for (const Json& item : expected[name].items()) features.push_back(item.as<double>());
    ASSERT_TRUE(vision::is_vision_folder(kFiles + name));
    const Backbone backbone = vision::backbone_of_folder(kFiles + name);
    from_pixels(backbone).save(work.path() + "/model.keras");
    const Tensor ours = load_model(work.path() + "/model.keras")
                            .predict(photo_for(backbone), {.device = to_string(device())});
    EXPECT_TRUE(close(ours, features, 1e-4)) << name;
    EXPECT_TRUE(backbone.findings.empty());
  }
}

TEST(BackboneFolder, TakesAnotherSize) {
  const Backbone resnet = vision::backbone_of_folder(kFiles + "resnet", {9, 17});
  EXPECT_EQ(from_pixels(resnet)(photo_for(resnet)).shape(), (Shape{1, 16}));
  const Backbone vit = vision::backbone_of_folder(kFiles + "vit", {8, 20});
  EXPECT_EQ(vit.network.get_layer("positions").weights()[0].shape(), (Shape{11, 8}));
  EXPECT_TRUE(throws<InputError>(
      [] {
        vision::backbone_of_folder(kFiles + "vit", {10, 12});
      },
      {"multiples of 4", "10x12"}));
}

/// A copy of a folder, to be damaged.
class ChangedFolder : public ScratchFolder {
 public:
  explicit ChangedFolder(const std::string& name) { fs::copy(kFiles + name, path()); }

  ::testing::AssertionResult refuses(const std::string& file, const std::string& from,
                                     const std::string& to,
                                     const std::vector<std::string>& parts) const {
    const std::string whole = read_file(path() + "/" + file);
    write(file, std::string(whole).replace(whole.find(from), from.size(), to));
    auto result = throws<InputError>([&] { vision::backbone_of_folder(path()); }, parts);
    write(file, whole);
    return result;
  }
};

TEST(BackboneFolder, RefusesWhatItWouldComputeDifferently) {
  const ChangedFolder resnet("resnet"), vit("vit"), timm("timm_resnet");
  const char* config = "config.json";
  EXPECT_TRUE(resnet.refuses(config, R"("resnet")", R"("swin")", {"model_type", "resnet or vit"}));
  EXPECT_TRUE(resnet.refuses(config, R"("relu")", R"("gelu")", {"hidden_act"}));
  EXPECT_TRUE(resnet.refuses(config, "    2,", "    1,", {"stages.0.layers.1", "no place"}));
  EXPECT_TRUE(resnet.refuses(config, "    2,", "    9000000000,", {"lacks", "layers.2"}));
  EXPECT_TRUE(resnet.refuses("preprocessor_config.json", "0.25", "0", {"image_std", "positive"}));
  EXPECT_TRUE(vit.refuses(config, R"(heads": 2)", R"(heads": 3)", {"among 3 heads"}));
  EXPECT_TRUE(vit.refuses(config, R"("gelu")", R"("quick_gelu")", {"hidden_act", "quick_gelu"}));
  EXPECT_TRUE(timm.refuses(config, "resnet18", "resnetblur18", {"architecture", "resnetblur18"}));
  EXPECT_TRUE(timm.refuses(config, "layers", "output_stride", {"model_args.output_stride"}));
  fs::rename(timm.path() + "/model.safetensors", timm.path() + "/pytorch_model.bin");
  EXPECT_TRUE(timm.refuses(config, "", "", {"pickle", "model.safetensors"}));
}

TEST(BackboneFolder, SaysWhenItAssumesThePreprocessing) {
  const ChangedFolder folder("vit");
  fs::remove(folder.path() + "/preprocessor_config.json");
  const Backbone backbone = vision::backbone_of_folder(folder.path());
  EXPECT_EQ(backbone.preprocessing.read, (ImageShape{12, 12, 3}));
  EXPECT_EQ(backbone.preprocessing.mean, std::vector{127.5});
  EXPECT_EQ(backbone.findings.at(0).id, "preprocessing-assumed");
}

Shape features_under(const std::vector<Layer>& top) {
  Sequential model{Input({6, 6, 3}), Conv2D(5, 3)};
  for (const Layer& layer : top) model.add(layer);
  const Shape shape = vision::backbone_of_model(model).network.outputs()[0].shape();
  return {shape.begin() + 1, shape.end()};
}

TEST(KerasBackbone, LosesItsHeadAndNothingElse) {
  const GlobalAveragePooling2D pool, kept({.keepdims = true});
  EXPECT_EQ(features_under({}), (Shape{4, 4, 5}));
  EXPECT_EQ(features_under({pool, LayerNormalization()}), Shape{5});
  EXPECT_EQ(features_under({pool, Dense(7, "relu")}), Shape{7});
  EXPECT_EQ(features_under({pool, Dense(7), ReLU()}), Shape{7});
  EXPECT_EQ(features_under({Flatten(), Dense(7, "relu"), Dropout(0.5), Dense(9)}), Shape{7});
  EXPECT_EQ(features_under({pool, Dense(9), Activation("softmax")}), Shape{5});
  EXPECT_EQ(features_under({kept, Conv2D(9, 1), Flatten(), Softmax()}), (Shape{1, 1, 5}));
  EXPECT_EQ(features_under({pool, Sequential{Dense(9, "softmax")}}), Shape{5});
  EXPECT_EQ(features_under({Sequential{pool, Dense(7, "relu"), Dense(1, "sigmoid")}}), Shape{7});
}

TEST(KerasBackbone, GetsThePixelsThatItWasTrainedOn) {
  const auto seen_by = [](std::vector<Layer> layers, std::size_t findings) {
    layers.insert(layers.begin(), Input({1, 1, 3}));
    const Backbone backbone = vision::backbone_of_model(Sequential(layers));
    EXPECT_EQ(backbone.findings.size(), findings);
    const Input pixels({1, 1, 3});
    return Functional(pixels, preprocessed(pixels, backbone.preprocessing) *
                                  1.0)(Tensor::from<float>({255, 0, 51}, {1, 1, 1, 3}));
  };
  const auto named = [](const char* name) { return Conv2D(2, 1, "relu", {.name = name}); };
  // The values of Keras's `preprocess_input` for ResNet50, MobileNetV2 and DenseNet121.
  EXPECT_TRUE(close(seen_by({named("conv2_block1_add")}, 0), {-52.939, -116.779, 131.32}));
  EXPECT_TRUE(close(seen_by({named("expanded_conv_project")}, 0), {1, -1, -0.6}));
  EXPECT_TRUE(close(seen_by({named("conv2_block1_concat")}, 0), {2.248908, -2.035714, -0.915556}));
  const Sequential scaling{Rescaling(0.5)};
  EXPECT_TRUE(close(seen_by({scaling, named("conv2_block1_add")}, 0), {255, 0, 51}));
  EXPECT_TRUE(close(seen_by({named("unknown"), Rescaling(2)}, 1), {1, 0, 0.2}));
}

}  // namespace
}  // namespace surefit::testing
