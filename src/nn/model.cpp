#include "nn/model.h"

#include <algorithm>

#include "nn/inspect.h"

namespace surefit {
namespace {

constexpr std::int64_t kMaxCalls = 20000;

}  // namespace

Model::Model(std::shared_ptr<ModelImpl> impl) : Layer(std::move(impl)) {}

std::vector<Layer> Model::layers() const { return ModelImpl::of(*this).sublayers(); }

Layer Model::get_layer(const std::string& name) const {
  std::string known;
  for (const Layer& layer : layers()) {
    if (layer.name() == name) return layer;
    known.append(known.empty() ? "" : ", ").append(layer.name());
  }
  ModelImpl::of(*this).refuse("has no layer named \"{}\"; its layers are {}", name, known);
}

Description ModelImpl::describe() const {
  Description description = LayerImpl::describe();
  const auto thawed = [](const Layer& layer) {
    return std::ranges::any_of(LayerImpl::of(layer).all_layers(), &LayerImpl::trainable);
  };
  description.config["trainable"] = trainable() || std::ranges::any_of(sublayers(), thawed);
  return description;
}

void ModelImpl::check_call_count(std::int64_t count) const {
  if (count > kMaxCalls)
    refuse("a pass can call layers {} times at most, got {}", kMaxCalls, count);
}

std::optional<Shape> sample_shape(const Model& model) {
  return ModelImpl::of(model).sample_shape();
}

}  // namespace surefit
