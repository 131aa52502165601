#include "surefit/reshaping_layers.h"

#include <array>

#include "keras/format/layers.h"

namespace surefit::keras {
namespace {

/// One size for both ends of an axis, or a pair. Null is Keras's default.
Margins read_margins(const Json& value) {
  if (value.is_null()) return {1, 1};
  const Shape sizes = read_integers<std::int64_t>(value);
  if (value.is_list() && sizes.size() != 2) {
    value.refuse("expected a size or a pair of sizes, got a list of {}", sizes.size());
  }
  return {sizes.front(), sizes.back()};
}

Layer permute(const Json& config) {
  return Permute(read_integers<int>(config["dims"]), read_layer_options(config));
}

Layer reshape(const Json& config) {
  return Reshape(read_integers<std::int64_t>(config["target_shape"]), read_layer_options(config));
}

Layer zero_padding_1d(const Json& config) {
  require_channels_last(config);
  return ZeroPadding1D(read_margins(config.member("padding")), read_layer_options(config));
}

Layer zero_padding_2d(const Json& config) {
  require_channels_last(config);
  const Json padding = config.member("padding");
  const std::vector<Json> axes = padding.is_list() ? padding.items() : std::vector(2, padding);
  if (axes.size() != 2) padding.refuse("expected padding for two axes, got {}", axes.size());
  return ZeroPadding2D(read_margins(axes[0]), read_margins(axes[1]), read_layer_options(config));
}

constexpr auto kReshapingLayers = std::to_array<Class<Layer>>({
    {"Permute", permute},
    {"Reshape", reshape},
    {"ZeroPadding1D", zero_padding_1d},
    {"ZeroPadding2D", zero_padding_2d},
});

}  // namespace

LayerClasses reshaping_layers() { return kReshapingLayers; }

}  // namespace surefit::keras
