#pragma once

#include <cstdint>
#include <vector>

#include "nn/model.h"
#include "surefit/custom_layer.h"

namespace surefit {

/// All that a trace of a model reads and that a program can change, other than the values of
/// variables. A trace is valid for as long as this stays equal.
struct ModelState {
  static ModelState of(ModelImpl& model);
  bool operator==(const ModelState&) const = default;

  std::uint64_t compilations = 0;
  std::vector<LayerImpl*> layers{};
  std::vector<bool> trainable_layers{};
  std::vector<bool> trainable_weights{};
  std::vector<DType> compute_dtypes{};
  /// Of the user's own layers. The others have no setters.
  std::vector<LayerConfig> configs{};
};

}  // namespace surefit
