#include <array>

#include "keras/format/layers.h"
#include "surefit/functional.h"

namespace surefit::keras {
namespace {

template <class Merge>
Layer elementwise(const Json& config) {
  return Merge(read_layer_options(config));
}

Layer concatenate(const Json& config) {
  int axis = -1;
  config.read("axis", axis);
  return Concatenate(axis, read_layer_options(config));
}

constexpr auto kMergeLayers = std::to_array<Class<Layer>>({
    {"Add", elementwise<Add>},
    {"Average", elementwise<Average>},
    {"Concatenate", concatenate},
    {"Maximum", elementwise<Maximum>},
    {"Minimum", elementwise<Minimum>},
    {"Multiply", elementwise<Multiply>},
    {"Subtract", elementwise<Subtract>},
});

}  // namespace

LayerClasses merge_layers() { return kMergeLayers; }

}  // namespace surefit::keras
