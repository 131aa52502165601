#include "models/vision/preprocessing.h"

#include <fmt/ranges.h>

#include <cmath>

#include "nn/layers/operation.h"
#include "surefit/augmentation_layers.h"
#include "surefit/normalization_layers.h"

namespace surefit::vision {
namespace {

constexpr std::int64_t kLongestSide = 4096;

std::int64_t read_side(const Json& value) {
  const auto side = value.as<std::int64_t>();
  if (side < 1 || side > kLongestSide)
    value.refuse("expected from 1 to {} pixels, got {}", kLongestSide, side);
  return side;
}

/// A number, a pair, or an object with a height and a width or with a shortest edge.
std::pair<std::int64_t, std::int64_t> read_sides(const Json& value) {
  if (value.is_object() && value.find("height"))
    return {read_side(value["height"]), read_side(value["width"])};
  if (value.is_list() && value.items().size() == 2)
    return {read_side(value.items()[0]), read_side(value.items()[1])};
  const std::int64_t side = read_side(value.is_object() ? value["shortest_edge"] : value);
  return {side, side};
}

std::int64_t read_channels(const Json& value) {
  const std::int64_t channels = value.is_null() ? 3 : value.as<std::int64_t>();
  if (channels != 1 && channels != 3 && channels != 4)
    value.refuse("expected 1, 3 or 4 channels, as images have, got {}", channels);
  return channels;
}

double read_positive(const Json& value) {
  const auto number = value.as<double>();
  if (!(number > 0)) value.refuse("expected a positive number, got {}", number);
  return number;
}

/// One number or one for each channel, in the units of pixels, of which `unit` make 1.
std::vector<double> read_statistic(const Json& value, std::int64_t channels, double unit,
                                   bool is_positive) {
  std::vector<double> numbers;
  for (const Json& item : value.is_list() ? value.items() : std::vector{value})
    numbers.push_back((is_positive ? read_positive(item) : item.as<double>()) * unit);
  if (numbers.size() == 1) numbers = std::vector(channels, numbers[0]);
  if (std::ssize(numbers) != channels)
    value.refuse("expected a number for each of {} channels, got {}", channels, numbers.size());
  return numbers;
}

/// Reads the image larger, so that the network's size is `fraction` of it.
void leave_margin(Preprocessing& steps, double fraction) {
  steps.read.height = static_cast<std::int64_t>(static_cast<double>(steps.height) / fraction);
  steps.read.width = static_cast<std::int64_t>(static_cast<double>(steps.width) / fraction);
}

double read_crop_fraction(const Json& config) {
  double fraction = 0.875;
  config.read("crop_pct", fraction);
  // A few of timm's models state over 1, which it takes for padding.
  if (!(fraction >= 0.25)) config["crop_pct"].refuse("expected at least 0.25, got {}", fraction);
  return std::min(fraction, 1.0);
}

bool is_set(const Json& config, std::string_view key, bool by_default) {
  config.read(key, by_default);
  return by_default;
}

void read_processor_sizes(const Json& config, Preprocessing& steps) {
  constexpr std::int64_t kLeastUncropped = 384;  // ConvNeXt's processor stretches from here on.
  const auto size = config.find("size");
  if (size) std::tie(steps.height, steps.width) = read_sides(*size);
  std::string kind;
  config.read("feature_extractor_type", kind);
  config.read("image_processor_type", kind);
  if (kind.starts_with("ConvNext") || (kind.empty() && steps.rules.crop_to_aspect_ratio)) {
    steps.rules.crop_to_aspect_ratio = steps.height < kLeastUncropped;
    leave_margin(steps, steps.rules.crop_to_aspect_ratio ? read_crop_fraction(config) : 1);
    return;
  }
  leave_margin(steps, 1);
  steps.rules.crop_to_aspect_ratio = size && size->is_object() && size->find("shortest_edge");
  const auto crop = config.find("crop_size");
  if (!crop || !is_set(config, "do_center_crop", false)) return;
  std::tie(steps.height, steps.width) = read_sides(*crop);
  if (steps.height > steps.read.height || steps.width > steps.read.width)
    crop->refuse("expected a crop within {} by {}", steps.read.height, steps.read.width);
}

}  // namespace

void scale_as_imagenet(Preprocessing& steps) {
  steps.mean = {0.485 * 255, 0.456 * 255, 0.406 * 255};
  steps.deviation = {0.229 * 255, 0.224 * 255, 0.225 * 255};
}

void scale_symmetrically(Preprocessing& steps) { steps.mean = steps.deviation = {127.5}; }

Preprocessing usual_for_resnet(const Json& config) {
  Preprocessing steps{{256, 256, 3}, {.crop_to_aspect_ratio = true, .bicubic = true}, 224, 224};
  steps.read.channels = read_channels(config.member("num_channels"));
  (steps.read.channels == 3 ? scale_as_imagenet : scale_symmetrically)(steps);
  return steps;
}

Preprocessing usual_for_vit(const Json& config) {
  ImageShape shape{224, 224, read_channels(config.member("num_channels"))};
  if (const auto size = config.find("image_size"))
    std::tie(shape.height, shape.width) = read_sides(*size);
  Preprocessing steps{shape};
  scale_symmetrically(steps);
  return steps;
}

Preprocessing read_image_processor(const Json& config, Preprocessing usual) {
  Preprocessing steps = std::move(usual);
  read_processor_sizes(config, steps);
  if (const auto filter = config.find("resample")) {
    constexpr int kLanczos = 1, kBicubic = 3;  // Pillow's numbers.
    steps.rules.bicubic = filter->as<int>() == kBicubic || filter->as<int>() == kLanczos;
  }
  const auto factor = config.find("rescale_factor");
  const double unit = !is_set(config, "do_rescale", true) ? 1
                      : factor                            ? 1 / read_positive(*factor)
                                                          : 255;
  if (!is_set(config, "do_normalize", true)) {
    steps.mean = {0};
    steps.deviation = {unit};
  } else if (config.find("image_mean") || config.find("image_std")) {
    steps.mean = read_statistic(config["image_mean"], steps.read.channels, unit, false);
    steps.deviation = read_statistic(config["image_std"], steps.read.channels, unit, true);
  }
  return steps;
}

Preprocessing read_pretrained_config(const Json& config) {
  const std::vector<Json> size = config["input_size"].items();
  if (size.size() != 3) config["input_size"].refuse("expected [channels, height, width]");
  Preprocessing steps{{read_side(size[1]), read_side(size[2]), read_channels(size[0])}};
  leave_margin(steps, read_crop_fraction(config));
  std::string filter = "bicubic", mode = "center";
  config.read("interpolation", filter);
  config.read("crop_mode", mode);
  if (mode != "center" && mode != "squash")
    config["crop_mode"].refuse("expected center or squash, got {}", config["crop_mode"].describe());
  steps.rules = {.crop_to_aspect_ratio = mode == "center", .bicubic = filter != "bilinear"};
  steps.mean = read_statistic(config["mean"], steps.read.channels, 255, false);
  steps.deviation = read_statistic(config["std"], steps.read.channels, 255, true);
  return steps;
}

Preprocessing at_size(Preprocessing steps, const ImageOptions& size) {
  if (size.height == 0) return steps;
  steps.height = steps.read.height = size.height;
  steps.width = steps.read.width = size.width;
  return steps;
}

Symbol preprocessed(Symbol pixels, const Preprocessing& steps) {
  if (steps.height != steps.read.height || steps.width != steps.read.width)
    pixels = CenterCrop(steps.height, steps.width, {.name = "crop"})(pixels);
  if (steps.to_bgr) {
    // Keras on PyTorch has no slices that run backwards.
    std::vector<Operand> channels;
    for (const std::int64_t channel : {2, 1, 0})
      channels.emplace_back(get_item(pixels, {Ellipsis(), channel}));
    pixels = apply_operation("Stack", channels, {.axes = std::vector{-1}});
  }
  if (steps.mean.empty()) return pixels;
  std::vector<double> variance = steps.deviation;
  for (double& value : variance) value *= value;
  return Normalization({.mean = steps.mean, .variance = variance, .name = "scale_pixels"})(pixels);
}

std::string describe(const Preprocessing& steps) {
  std::string text = fmt::format(
      "{} to {}x{}", steps.rules.crop_to_aspect_ratio ? "resized and cropped" : "resized",
      steps.read.height, steps.read.width);
  if (steps.height != steps.read.height || steps.width != steps.read.width)
    text += fmt::format(", of which the network sees the central {}x{}", steps.height, steps.width);
  if (steps.mean.empty()) return text + "; the backbone takes pixels from 0 to 255";
  return fmt::format("{}; pixels {}less {:.4g} and divided by {:.4g}", text,
                     steps.to_bgr ? "in BGR order, " : "", fmt::join(steps.mean, "/"),
                     fmt::join(steps.deviation, "/"));
}

}  // namespace surefit::vision
