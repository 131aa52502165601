#pragma once

// Changes to images [batch, height, width, channels]. The random ones act only in training, and
// each image draws its own. They are part of the compiled step, so they cost no time on the host.

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "surefit/layers.h"

namespace surefit {

/// Takes the middle. A smaller image is cut to these proportions, and enlarged.
struct CenterCrop : Layer {
  CenterCrop(std::int64_t height, std::int64_t width, const LayerOptions& options = {});
};

struct ResizingOptions {
  std::string interpolation = "bilinear";  ///< Or "nearest", "bicubic", "lanczos3" or "lanczos5".
  /// Without either, an image of other proportions is stretched.
  bool crop_to_aspect_ratio = false;
  bool pad_to_aspect_ratio = false;
  double fill_value = 0;
  bool antialias = false;
  std::string name{};
};
struct Resizing : Layer {
  Resizing(std::int64_t height, std::int64_t width, const ResizingOptions& options = {});
};

/// The ends of the interval that a number is drawn from.
using FactorRange = std::pair<double, double>;

struct AugmentationOptions {
  std::optional<std::uint64_t> seed{};
  std::string name{};
};

/// `mode` is "horizontal", "vertical" or "horizontal_and_vertical".
struct RandomFlip : Layer {
  explicit RandomFlip(const std::string& mode = "horizontal_and_vertical",
                      const AugmentationOptions& options = {});
};

/// Outside training it takes the centre.
struct RandomCrop : Layer {
  RandomCrop(std::int64_t height, std::int64_t width, const AugmentationOptions& options = {});
};

/// For the layers that read an image between its pixels, and beyond its edges.
struct WarpOptions {
  std::string fill_mode = "reflect";       ///< Or "constant", "nearest" or "wrap".
  std::string interpolation = "bilinear";  ///< Or "nearest".
  double fill_value = 0;
  std::optional<std::uint64_t> seed{};
  std::string name{};
};
using TranslationOptions = WarpOptions;

/// Shifts down and to the right by a fraction of the size, from -1 to 1.
struct RandomTranslation : Layer {
  using Range = FactorRange;

  /// Up to these fractions, either way.
  RandomTranslation(double height_factor, double width_factor,
                    const TranslationOptions& options = {});
  RandomTranslation(const Range& height_factor, const Range& width_factor,
                    const TranslationOptions& options = {});
};

/// Turns by a fraction of a whole circle, from -1 to 1. One number means either way.
struct RandomRotation : Layer {
  explicit RandomRotation(double factor, const WarpOptions& options = {});
  explicit RandomRotation(const FactorRange& factor, const WarpOptions& options = {});
};

/// Shows 1 + factor times as much about the centre, so a negative factor enlarges. One number means
/// either way. Without `width_factor` the proportions are kept.
struct RandomZoom : Layer {
  explicit RandomZoom(double height_factor, const WarpOptions& options = {});
  explicit RandomZoom(const FactorRange& height_factor,
                      const std::optional<FactorRange>& width_factor = {},
                      const WarpOptions& options = {});
};

struct ColorOptions {
  std::pair<double, double> value_range{0, 255};  ///< The result is clipped to it.
  std::optional<std::uint64_t> seed{};
  std::string name{};
};

/// Adds a fraction, from -1 to 1, of the value range. One number means either way.
struct RandomBrightness : Layer {
  explicit RandomBrightness(double factor, const ColorOptions& options = {});
  explicit RandomBrightness(const FactorRange& factor, const ColorOptions& options = {});
};

/// Multiplies each channel's distances from its mean by a number from 1 - lower to 1 + upper, where
/// `factor` is {lower, upper} or one number for both.
struct RandomContrast : Layer {
  explicit RandomContrast(double factor, const ColorOptions& options = {});
  explicit RandomContrast(const FactorRange& factor, const ColorOptions& options = {});
};

/// Adds normal noise to an input of any shape, and passes its mask on. `stddev` is from 0 to 1.
struct GaussianNoise : Layer {
  explicit GaussianNoise(double stddev, const AugmentationOptions& options = {});
};

}  // namespace surefit
