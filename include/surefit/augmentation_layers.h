#pragma once

// Random changes to images [batch, height, width, channels] in training. Each image draws its own.
// They are part of the compiled step, so they cost no time on the host.

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "surefit/layers.h"

namespace surefit {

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

struct TranslationOptions {
  std::string fill_mode = "reflect";       ///< Or "constant", "nearest" or "wrap".
  std::string interpolation = "bilinear";  ///< Or "nearest".
  double fill_value = 0;
  std::optional<std::uint64_t> seed{};
  std::string name{};
};

/// Shifts down and to the right by a fraction of the size, from -1 to 1.
struct RandomTranslation : Layer {
  using Range = std::pair<double, double>;

  /// Up to these fractions, either way.
  RandomTranslation(double height_factor, double width_factor,
                    const TranslationOptions& options = {});
  RandomTranslation(const Range& height_factor, const Range& width_factor,
                    const TranslationOptions& options = {});
};

}  // namespace surefit
