#include "models/vision/networks.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "nn/layer.h"
#include "surefit/augmentation_layers.h"
#include "surefit/conv_layers.h"
#include "surefit/reshaping_layers.h"

namespace surefit::vision {
namespace {

using Kind = Targets::Kind;

constexpr double kDropout = 0.2;
constexpr double kShift = 0.1;
constexpr double kZoom = 0.15;
/// Below this, reading between pixels blurs an image more than it varies it.
constexpr std::int64_t kLeastZoomedSide = 64;

/// Images are never mirrored: that would change the label of a digit, a word or an arrow.
Symbol augmented(Symbol x, std::string& description) {
  description = fmt::format("shifted by up to {:.0f}%", kShift * 100);
  x = RandomTranslation(kShift, kShift, {.interpolation = "nearest", .name = "shift"})(x);
  if (std::min(x.shape()[1], x.shape()[2]) < kLeastZoomedSide) return x;
  description += fmt::format(", and zoomed by up to {:.0f}%", kZoom * 100);
  return RandomZoom(kZoom, {.name = "zoom"})(x);
}

std::vector<Layer> head_layers(const Targets& targets, const Initializer& initializer) {
  const char* activation = targets.kind == Kind::Classes ? "softmax"
                           : targets.kind == Kind::Flags ? "sigmoid"
                                                         : "linear";
  std::vector<Layer> layers{
      Dropout(kDropout, {.name = "dropout"}),
      Dense(targets.width, activation, {.kernel_initializer = initializer, .name = "head"})};
  if (targets.kind != Kind::Amounts) return layers;
  layers.push_back(Normalization(
      {.mean = targets.mean, .variance = targets.variance, .invert = true, .name = "units"}));
  return layers;
}

Symbol through(const std::vector<Layer>& layers, Symbol x) {
  for (const Layer& layer : layers) x = layer(x);
  return x;
}

Symbol conv_unit(const Symbol& x, std::int64_t filters, std::int64_t stride, double momentum,
                 int number) {
  const auto name = [&](const char* kind) { return fmt::format("{}_{}", kind, number); };
  return through(
      {Conv2D(filters, 3, "linear",
              {.strides = stride, .padding = "same", .use_bias = false, .name = name("conv")}),
       BatchNormalization({.momentum = momentum, .epsilon = 1e-5, .name = name("norm")}),
       Activation("relu", {.name = name("relu")})},
      x);
}

Symbol as_vector(const Symbol& x) {
  if (x.shape().size() == 4) return GlobalAveragePooling2D({.name = "pool"})(x);
  if (x.shape().size() == 3) return GlobalAveragePooling1D({.name = "pool"})(x);
  return x.shape().size() == 2 ? x : Flatten({.name = "flatten"})(x);
}

bool augments(const Model& model) {
  return std::ranges::any_of(LayerImpl::of(model).all_layers(), [](const LayerImpl* layer) {
    return layer->class_name().starts_with("Random");
  });
}

}  // namespace

TrainingSetup setup_for(const Targets& targets, const Optimizer& optimizer) {
  if (targets.kind == Kind::Classes)
    return {optimizer, SparseCategoricalCrossentropy(), {"accuracy"}};
  if (targets.kind == Kind::Flags) return {optimizer, BinaryCrossentropy(), {"binary_accuracy"}};
  // The weight makes the gradients the same in any units.
  const double total = std::reduce(targets.variance.begin(), targets.variance.end());
  return {.optimizer = optimizer,
          .loss = MeanSquaredError(),
          .outputs = {{.loss_weight = static_cast<double>(targets.width) / total}}};
}

ImageModel small_network(const Shape& sample, const Targets& targets, std::int64_t steps) {
  constexpr std::int64_t kLargestMap = 48, kSmallestMap = 4, kFirstFilters = 32, kStages = 3;
  const Input pixels(sample, {.name = "pixels"});
  Symbol x = pixels;
  if (sample.size() == 2) x = Reshape({sample[0], sample[1], 1}, {.name = "channel"})(x);
  std::string augmentation;
  x = Rescaling(1.0 / 255, 0, {.name = "scale_pixels"})(augmented(x, augmentation));

  const auto area = [&] { return x.shape()[1] * x.shape()[2]; };
  // Even a short run must leave nothing of the first values in the moving statistics.
  const double momentum = std::min(0.9, std::pow(1e-5, 1 / static_cast<double>(steps)));
  int units = 0;
  while (area() > kLargestMap * kLargestMap) x = conv_unit(x, kFirstFilters, 2, momentum, ++units);
  for (std::int64_t stage = 0; stage < kStages; ++stage) {
    if (stage > 0 && area() > kSmallestMap * kSmallestMap) {
      x = MaxPooling2D(2, {.padding = "same", .name = fmt::format("pool_{}", stage)})(x);
    }
    for (int turn = 0; turn < 2; ++turn)
      x = conv_unit(x, kFirstFilters << stage, 1, momentum, ++units);
  }
  const Symbol output = through(head_layers(targets, "glorot_uniform"), as_vector(x));
  return {Functional(pixels, output, {.name = "image_model"}), augmentation};
}

void TransferModel::adapt(const Tensor& values) const {
  centring.adapt(values);
  // One scale for all, since a feature that barely varies would otherwise be magnified.
  Tensors statistics = centring.get_weights();
  const float spread = mean(statistics[1]).item();
  statistics[1] = full(statistics[1].shape(), spread > 0 ? spread : 1);
  centring.set_weights(statistics);
}

TransferModel with_new_head(const Backbone& backbone, const Targets& targets) {
  const auto [height, width, channels] = backbone.preprocessing.read;
  const Input pixels({height, width, channels}, {.name = "pixels"});
  std::string augmentation;
  const Symbol varied = augments(backbone.network) ? pixels : augmented(pixels, augmentation);
  const Symbol features = as_vector(backbone.network(preprocessed(varied, backbone.preprocessing)));

  const Normalization centring({.name = "centre_features"});
  std::vector<Layer> head =
      head_layers(targets, is_untrained(backbone.network) ? "glorot_uniform" : "zeros");
  head.insert(head.begin(), centring);
  const Input given({features.shape()[1]}, {.name = "features"});
  return {{Functional(pixels, through(head, features), {.name = "image_model"}), augmentation},
          Functional(pixels, features, {.name = "features"}),
          Functional(given, through(head, given), {.name = "new_head"}),
          centring};
}

}  // namespace surefit::vision
