#pragma once

// What the readers of the families of layers share.

#include <span>
#include <string>
#include <vector>

#include "keras/format/object.h"
#include "keras/format/read.h"

namespace surefit::keras {

using LayerClasses = std::span<const Class<Layer>>;

LayerClasses application_layers();
LayerClasses augmentation_layers();
LayerClasses conv_layers();
LayerClasses merge_layers();
LayerClasses normalization_layers();
LayerClasses reshaping_layers();
LayerClasses sequence_layers();
LayerClasses transformer_layers();

/// Reads the name of an activation. Null means "linear".
std::string read_activation(const Json& value);

/// The options that Keras gives every kind of weight, such as "kernel_initializer".
void read_weight(const Json& config, const std::string& weight, Initializer& initializer,
                 Regularizer& regularizer);

void require_channels_last(const Json& config);
void refuse_lora(const Json& config);

/// An integer, or a list of them.
template <class Integer>
std::vector<Integer> read_integers(const Json& value) {
  if (!value.is_list()) return {value.as<Integer>()};
  std::vector<Integer> integers;
  for (const Json& item : value.items()) integers.push_back(item.as<Integer>());
  return integers;
}

}  // namespace surefit::keras
