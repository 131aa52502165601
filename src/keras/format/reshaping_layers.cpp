#include "surefit/reshaping_layers.h"

#include <array>

#include "keras/format/layers.h"

namespace surefit::keras {
namespace {

/// One size for both ends of an axis, or a pair. Null is Keras's default.
Margins read_margins(const Json& value, std::int64_t by_default = 1) {
  if (value.is_null()) return {by_default, by_default};
  const Shape sizes = read_integers<std::int64_t>(value);
  if (value.is_list() && sizes.size() != 2) {
    value.refuse("expected a size or a pair of sizes, got a list of {}", sizes.size());
  }
  return {sizes.front(), sizes.back()};
}

/// What the option says of the height, and of the width.
std::vector<Json> read_both_axes(const Json& config, const char* key) {
  require_channels_last(config);
  const Json value = config.member(key);
  std::vector<Json> axes = value.is_list() ? value.items() : std::vector(2, value);
  if (axes.size() != 2) value.refuse("expected {} for two axes, got {}", key, axes.size());
  return axes;
}

Layer cropping_2d(const Json& config) {
  const std::vector<Json> axes = read_both_axes(config, "cropping");
  return Cropping2D(read_margins(axes[0], 0), read_margins(axes[1], 0), read_layer_options(config));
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
  const std::vector<Json> axes = read_both_axes(config, "padding");
  return ZeroPadding2D(read_margins(axes[0]), read_margins(axes[1]), read_layer_options(config));
}

constexpr auto kReshapingLayers = std::to_array<Class<Layer>>({
    {"Cropping2D", cropping_2d},
    {"Permute", permute},
    {"Reshape", reshape},
    {"ZeroPadding1D", zero_padding_1d},
    {"ZeroPadding2D", zero_padding_2d},
});

}  // namespace

LayerClasses reshaping_layers() { return kReshapingLayers; }

}  // namespace surefit::keras
