#include "surefit/augmentation_layers.h"

#include <array>

#include "keras/format/layers.h"

namespace surefit::keras {
namespace {

template <class Options = AugmentationOptions>
Options read_options(const Json& config) {
  require_channels_last(config);
  config.allow_only("bounding_box_format");
  Options options{.name = read_layer_options(config).name};
  config.read("seed", options.seed);
  return options;
}

RandomTranslation::Range read_range(const Json& value) {
  const Json factor = untupled(value);
  if (!factor.is_list()) return {-factor.as<double>(), factor.as<double>()};
  const std::vector<double> ends = read_numbers(factor);
  if (ends.size() != 2) value.refuse("expected a number or a pair, got a list of {}", ends.size());
  return {ends[0], ends[1]};
}

Layer random_crop(const Json& config) {
  return RandomCrop(config["height"].as<std::int64_t>(), config["width"].as<std::int64_t>(),
                    read_options(config));
}

Layer random_flip(const Json& config) {
  std::string mode = "horizontal_and_vertical";
  config.read("mode", mode);
  return RandomFlip(mode, read_options(config));
}

Layer random_translation(const Json& config) {
  auto options = read_options<TranslationOptions>(config);
  config.read("fill_mode", options.fill_mode);
  config.read("interpolation", options.interpolation);
  config.read("fill_value", options.fill_value);
  return RandomTranslation(read_range(config["height_factor"]), read_range(config["width_factor"]),
                           options);
}

constexpr auto kAugmentationLayers = std::to_array<Class<Layer>>({
    {"RandomCrop", random_crop},
    {"RandomFlip", random_flip},
    {"RandomTranslation", random_translation},
});

}  // namespace

LayerClasses augmentation_layers() { return kAugmentationLayers; }

}  // namespace surefit::keras
