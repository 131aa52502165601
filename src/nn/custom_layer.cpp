#include "nn/custom_layer.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <mutex>

#include "nn/names.h"

namespace surefit {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, LayerFactory> factories;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

/// These become the names of groups in a weights file.
std::string identifier(std::string_view role, const std::string& name) {
  const auto allowed = [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; };
  if (name.empty() || !std::ranges::all_of(name, allowed)) {
    fail("{} must be letters, digits and underscores, got \"{}\"", role, name);
  }
  return name;
}

}  // namespace

CustomLayerImpl::CustomLayerImpl(const std::string& class_name,
                                 std::unique_ptr<LayerDefinition> definition,
                                 const std::string& name)
    : LayerImpl(identifier("a layer's class name", class_name), snake_case(class_name), name),
      definition_(std::move(definition)) {
  if (!definition_) refuse("expected a definition, got a null pointer");
}

void CustomLayerImpl::build_weights(const std::vector<Shape>& inputs) {
  LayerBuilder builder(*this);
  naming_errors([&] { definition_->build(inputs, builder); });
}

Tensors CustomLayerImpl::forward(const Tensors& inputs, CallContext& context) {
  LayerPass pass(context);
  Tensors outputs = naming_errors([&] { return definition_->call(inputs, pass); });
  if (outputs.empty() || !std::ranges::all_of(outputs, &Tensor::defined)) {
    refuse("call must return one tensor or more, all of them defined");
  }
  return outputs;
}

LayerImpl::Config CustomLayerImpl::config() const {
  Config config;
  for (const auto& [key, value] : definition_->config()) {
    if (key == "name" || key == "trainable" || key == "dtype") {
      refuse("its config cannot hold \"{}\", which every layer has", key);
    }
    Description::Value& stored = config[key];
    std::visit([&](const auto& held) { stored = held; }, value);
    // A Python class of the same name would take 4.0 for a size badly.
    const auto* number = std::get_if<double>(&value);
    if (number != nullptr && std::abs(*number) < 0x1p53 && *number == std::trunc(*number)) {
      stored = static_cast<std::int64_t>(*number);
    }
  }
  return config;
}

Variable LayerBuilder::add_weight(const std::string& name, const Shape& shape,
                                  const WeightOptions& options) {
  if (!options.trainable) return layer_->add_weight(name, shape, options.initializer, false);
  return layer_->add_weight(name, shape, options.initializer, options.regularizer);
}

void LayerBuilder::add_layer(const std::string& attribute, const Layer& layer) {
  identifier("an inner layer's attribute", attribute);
  if (attribute == "vars" || std::ranges::count(layer_->sublayer_attributes(), attribute) > 0) {
    fail("the attribute \"{}\" is taken; give each inner layer its own", attribute);
  }
  if (!layer_->trainable()) layer.set_trainable(false);
  layer_->add_sublayer(attribute, layer);
}

random::Generator LayerBuilder::add_generator(std::optional<std::uint64_t> seed) {
  return layer_->add_generator(seed);
}

bool LayerPass::training() const { return context_->training; }

void LayerPass::add_loss(const Tensor& scalar) {
  if (scalar.rank() != 0) {
    fail("add_loss: expected a scalar, got {}; take its sum or mean", to_string(scalar.shape()));
  }
  context_->add_loss(scalar);
}

Tensors LayerPass::call(const Layer& layer, const Tensors& inputs) {
  return LayerImpl::of(layer)(inputs, *context_);
}

CustomLayer::CustomLayer(const std::string& class_name, std::unique_ptr<LayerDefinition> definition,
                         const LayerOptions& options)
    : Layer(std::make_shared<CustomLayerImpl>(class_name, std::move(definition), options.name)) {}

void register_layer(const std::string& class_name, LayerFactory factory) {
  if (!factory) fail("register_layer: the factory for \"{}\" is empty", class_name);
  const std::lock_guard lock(registry().mutex);
  registry().factories[identifier("a layer's class name", class_name)] = std::move(factory);
}

LayerFactory registered_factory(const std::string& class_name) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().factories.find(class_name);
  return found == registry().factories.end() ? LayerFactory() : found->second;
}

}  // namespace surefit
