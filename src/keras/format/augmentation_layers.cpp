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

WarpOptions read_warp_options(const Json& config) {
  auto options = read_options<WarpOptions>(config);
  config.read("fill_mode", options.fill_mode);
  config.read("interpolation", options.interpolation);
  config.read("fill_value", options.fill_value);
  return options;
}

FactorRange read_pair(const Json& value) {
  const std::vector<double> ends = read_numbers(untupled(value));
  if (ends.size() != 2) value.refuse("expected a pair of numbers, got {}", value.describe());
  return {ends[0], ends[1]};
}

/// A pair, or one number that stands for itself times `sign` and itself.
FactorRange read_range(const Json& value, double sign = -1) {
  if (untupled(value).is_list()) return read_pair(value);
  return {sign * value.as<double>(), value.as<double>()};
}

ColorOptions read_color_options(const Json& config) {
  auto options = read_options<ColorOptions>(config);
  if (const auto range = config.find("value_range")) options.value_range = read_pair(*range);
  return options;
}

Layer center_crop(const Json& config) {
  require_channels_last(config);
  config.allow_only("bounding_box_format");
  return CenterCrop(config["height"].as<std::int64_t>(), config["width"].as<std::int64_t>(),
                    read_layer_options(config));
}

Layer gaussian_noise(const Json& config) {
  AugmentationOptions options{.name = read_layer_options(config).name};
  config.read("seed", options.seed);
  return GaussianNoise(config["stddev"].as<double>(), options);
}

Layer random_brightness(const Json& config) {
  return RandomBrightness(read_range(config["factor"]), read_color_options(config));
}

Layer random_contrast(const Json& config) {
  return RandomContrast(read_range(config["factor"], 1), read_color_options(config));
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

Layer random_rotation(const Json& config) {
  config.ignore({"value_range"});  // Keras's early releases save it, and never use it.
  return RandomRotation(read_range(config["factor"]), read_warp_options(config));
}

Layer random_translation(const Json& config) {
  return RandomTranslation(read_range(config["height_factor"]), read_range(config["width_factor"]),
                           read_warp_options(config));
}

Layer random_zoom(const Json& config) {
  const auto width = config.find("width_factor");
  return RandomZoom(read_range(config["height_factor"]),
                    width ? std::optional(read_range(*width)) : std::nullopt,
                    read_warp_options(config));
}

Layer resizing(const Json& config) {
  require_channels_last(config);
  config.allow_only("bounding_box_format");
  config.allow_only("fill_mode", R"("constant")");
  ResizingOptions options{.name = read_layer_options(config).name};
  config.read("interpolation", options.interpolation);
  config.read("crop_to_aspect_ratio", options.crop_to_aspect_ratio);
  config.read("pad_to_aspect_ratio", options.pad_to_aspect_ratio);
  config.read("fill_value", options.fill_value);
  config.read("antialias", options.antialias);
  return Resizing(config["height"].as<std::int64_t>(), config["width"].as<std::int64_t>(), options);
}

constexpr auto kAugmentationLayers = std::to_array<Class<Layer>>({
    {"CenterCrop", center_crop},
    {"GaussianNoise", gaussian_noise},
    {"RandomBrightness", random_brightness},
    {"RandomContrast", random_contrast},
    {"RandomCrop", random_crop},
    {"RandomFlip", random_flip},
    {"RandomRotation", random_rotation},
    {"RandomTranslation", random_translation},
    {"RandomZoom", random_zoom},
    {"Resizing", resizing},
});

}  // namespace

LayerClasses augmentation_layers() { return kAugmentationLayers; }

}  // namespace surefit::keras
