#pragma once

// Layers that shift and scale values by a mean and a variance. All pass a mask on.

#include <string>
#include <vector>

#include "surefit/layers.h"

namespace surefit {

struct NormalizationOptions {
  std::vector<int> axis{-1};  ///< Each place along these axes has statistics of its own.
  /// One value, or one for each place along the last of `axis`. Give both lists or neither.
  std::vector<double> mean{};
  std::vector<double> variance{};
  bool invert = false;  ///< Whether to turn normalized values back into the original units.
  std::string name{};
};
/// (x - mean) / max(sqrt(variance), 1e-7), with statistics that training leaves alone. If the
/// options give none, they are the weights mean, variance and count, which start as 0, 1 and 0.
struct Normalization : Layer {
  explicit Normalization(const NormalizationOptions& options = {});
  /// Builds the layer, and sets its weights to the statistics of `data`, whose first axis is the
  /// samples. Throws if the options gave statistics.
  void adapt(const Tensor& data) const;
};

// These two give gamma * (x - mean) / sqrt(variance + epsilon) + beta.

struct BatchNormalizationOptions {
  int axis = -1;  ///< The channels. Statistics are taken over all other axes.
  double momentum = 0.99;
  double epsilon = 1e-3;
  bool center = true;  ///< Whether there is a beta.
  bool scale = true;   ///< Whether there is a gamma.
  Initializer beta_initializer = "zeros";
  Initializer gamma_initializer = "ones";
  Initializer moving_mean_initializer = "zeros";
  Initializer moving_variance_initializer = "ones";
  Regularizer beta_regularizer{};
  Regularizer gamma_regularizer{};
  std::string name{};
};
/// In training it uses the batch's statistics, without masked steps, and updates their moving
/// averages. Otherwise, and always while it is frozen, it uses those averages. The weights are
/// gamma, beta, moving_mean and moving_variance, each [channels].
struct BatchNormalization : Layer {
  explicit BatchNormalization(const BatchNormalizationOptions& options = {});
};

struct LayerNormalizationOptions {
  std::vector<int> axis{-1};  ///< The axes over which each sample's statistics are taken.
  double epsilon = 1e-3;
  bool center = true;
  bool scale = true;
  Initializer beta_initializer = "zeros";
  Initializer gamma_initializer = "ones";
  Regularizer beta_regularizer{};
  Regularizer gamma_regularizer{};
  std::string name{};
};
/// The weights are gamma and beta, with the sizes of `axis`.
struct LayerNormalization : Layer {
  explicit LayerNormalization(const LayerNormalizationOptions& options = {});
};

}  // namespace surefit
