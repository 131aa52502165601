#pragma once

// Trained networks that turn an image into features, to put a new head on. See docs/transfer.md.

#include <optional>
#include <string>
#include <vector>

#include "io/image/image.h"
#include "surefit/data_options.h"
#include "surefit/finding.h"
#include "surefit/functional.h"

namespace surefit::vision {

/// What is done to an image before a network sees it, in this order.
struct Preprocessing {
  ImageShape read;     ///< The shape in which it is read,
  PixelRules rules{};  ///< and how it is resized to that.
  /// The size of the centre that is kept.
  std::int64_t height = read.height;
  std::int64_t width = read.width;
  bool to_bgr = false;
  /// In the units of pixels from 0 to 255. Both are empty if the pixels stay as they are.
  std::vector<double> mean{};
  std::vector<double> deviation{};
};

struct Backbone {
  std::string description;  ///< Such as "ResNet of 16 blocks".
  Preprocessing preprocessing;
  Functional network;              ///< From preprocessed images to features, or to maps of them.
  double fine_tuning_rate = 1e-4;  ///< For AdamW.
  std::vector<Finding> findings{};
};

/// Whether a Hugging Face folder holds a model of images, of any family.
bool is_vision_folder(const std::string& path);

// In these two, the height and the width of `size`, unless they are 0, replace the backbone's own.

/// A ResNet or a ViT as transformers or timm saves it, without its head. No code from the folder is
/// run, and bad files throw InputError.
Backbone backbone_of_folder(const std::string& path, const ImageOptions& size = {});

/// A Keras model of one input, [height, width, channels], and one output. Its layers are shared,
/// without the last that classifies, if it has one.
Backbone backbone_of_model(const Model& model, const ImageOptions& size = {});

/// Whether training has never changed the model's biases, scales and statistics.
bool is_untrained(const Model& model);

/// The crop and the scaling, as layers.
Symbol preprocessed(Symbol pixels, const Preprocessing& steps);
/// The same in words.
std::string describe(const Preprocessing& steps);

}  // namespace surefit::vision
