#pragma once

// Whole models of images, from raw pixels to labels, in stock Keras layers.

#include <cstdint>
#include <string>
#include <vector>

#include "models/vision/backbone.h"
#include "surefit/normalization_layers.h"

namespace surefit::vision {

/// What is predicted of an image.
struct Targets {
  enum class Kind {
    Classes,  ///< One of `width` classes.
    Flags,    ///< `width` answers of yes or no.
    Amounts,  ///< `width` numbers, with these statistics.
  };

  Kind kind = Kind::Classes;
  std::int64_t width = 0;
  std::vector<double> mean{};
  std::vector<double> variance{};
};

/// The loss and the metrics that suit them.
TrainingSetup setup_for(const Targets& targets, const Optimizer& optimizer);

struct ImageModel {
  Functional whole;
  std::string augmentation;  ///< In words. Empty if none was added.
};

/// A small convolutional network for samples [height, width] or [height, width, channels], which is
/// to be trained for `steps`.
ImageModel small_network(const Shape& sample, const Targets& targets, std::int64_t steps);

/// A backbone under a new head. The two parts share their layers with the whole.
struct TransferModel : ImageModel {
  Functional features;  ///< From pixels to [batch, width].
  Functional head;      ///< From those on.
  Normalization centring;

  /// Makes the head centre these features of the training set, and bring them to a mean square
  /// of 1.
  void adapt(const Tensor& values) const;
};
TransferModel with_new_head(const Backbone& backbone, const Targets& targets);

}  // namespace surefit::vision
