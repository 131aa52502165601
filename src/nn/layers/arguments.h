#pragma once

// Checks of arguments and inputs that several families of layers share. Errors name `layer`.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "nn/inspect.h"
#include "nn/layer.h"
#include "surefit/conv_layers.h"
#include "surefit/window_ops.h"

namespace surefit {

/// Products of two arguments stay far from overflow.
constexpr std::int64_t kMaxLayerSize = (std::int64_t{1} << 31) - 1;

/// `size`, which must be from `least` to kMaxLayerSize.
std::int64_t checked_size(const LayerImpl& layer, std::string_view role, std::int64_t size,
                          std::int64_t least = 1);
/// One checked size for each of `rank` spatial axes.
Shape per_axis(const LayerImpl& layer, std::string_view role, const Sizes& sizes, int rank,
               std::int64_t least = 1);
void require_rate(const LayerImpl& layer, std::string_view role, double rate);
void require_one_of(const LayerImpl& layer, std::string_view role, const std::string& value,
                    const std::vector<std::string_view>& known);

Padding padding_named(const LayerImpl& layer, const std::string& name, bool may_be_causal = false);
std::string name_of(Padding padding);

/// Requires [batch, steps, channels] for rank 1, and [batch, height, width, channels] for rank 2.
void require_spatial(const LayerImpl& layer, const Shape& input, int rank);
/// Requires room for one window, in an input that will not be padded.
void require_room(const LayerImpl& layer, const Shape& input, const Shape& window,
                  const Shape& dilations);

/// Multipliers for dropout: 0 with probability `rate`, and otherwise 1 / (1 - rate).
Tensor dropout_factors(const random::Generator& generator, const Shape& shape, double rate);

/// For a config.
Description::Value described(const Initializer& initializer);

}  // namespace surefit
