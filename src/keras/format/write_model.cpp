#include "keras/format/write_model.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "keras/format/operands.h"
#include "nn/custom_layer.h"
#include "nn/functional.h"
#include "nn/layers/applications.h"
#include "nn/layers/attention.h"
#include "nn/layers/input.h"
#include "nn/layers/merge.h"
#include "nn/layers/operation.h"
#include "nn/sequential.h"

namespace surefit::keras {
namespace {

std::string_view module_of(std::string_view key) {
  if (key.ends_with("initializer")) return "keras.initializers";
  if (key.ends_with("regularizer")) return "keras.regularizers";
  if (key.ends_with("constraint")) return "keras.constraints";
  return key.ends_with("layer") ? "keras.layers" : "keras.optimizers.schedules";
}

/// Writes the value of one key of a config.
struct ValueWriter {
  std::string operator()(std::monostate /*none*/) const { return "null"; }
  std::string operator()(bool value) const { return value ? "true" : "false"; }
  std::string operator()(std::int64_t value) const { return std::to_string(value); }
  std::string operator()(int value) const { return std::to_string(value); }
  std::string operator()(const std::string& value) const { return json_string(value); }

  std::string operator()(double value) const {
    if (!std::isfinite(value)) fail("cannot save {}: JSON has no {}", key, value);
    return json_number(value);
  }

  std::string operator()(const std::shared_ptr<const Description>& value) const {
    return object_json(*value, module_of(key));
  }

  template <class Item>
  std::string operator()(const std::vector<Item>& values) const {
    std::vector<std::string> items;
    for (const Item& value : values) {
      items.push_back((*this)(value));
      if (std::same_as<Item, std::int64_t> && items.back() == "-1") {
        items.back() = "null";
      }
    }
    return json_list(items);
  }

  std::string_view key;
};

JsonMembers config_members(const std::map<std::string, Description::Value>& config) {
  JsonMembers members;
  for (const auto& [key, value] : config) {
    members.emplace_back(key, std::visit(ValueWriter{key}, value));
  }
  return members;
}

/// Keras finds a class that it does not export by its registered name.
JsonMembers object_members(std::string_view module, std::string_view class_name,
                           const JsonMembers& config) {
  const bool exported = module.starts_with("keras") && !module.starts_with("keras.src");
  return {{"module", module.empty() ? "null" : json_string(module)},
          {"class_name", json_string(class_name)},
          {"config", json_object(config)},
          {"registered_name", exported ? "null" : json_string(class_name)}};
}

std::string one_or_list(const std::vector<std::string>& items) {
  return items.size() == 1 ? items[0] : json_list(items);
}

/// Writes how the members of one functional model are connected.
class Connections {
 public:
  explicit Connections(const FunctionalModel& model) : model_(&model) {}

  std::string ends(const Symbols& symbols) const {
    std::vector<std::string> items;
    for (const Symbol& symbol : symbols) {
      // Only here does Keras count a functional model's calls from 1.
      const bool shifted =
          dynamic_cast<const FunctionalModel*>(&LayerCall::of(symbol).impl()) != nullptr;
      items.push_back(history(symbol, shifted ? 1 : 0));
    }
    return one_or_list(items);
  }

  std::string node(const LayerCall& call) const {
    check(call);
    if (is_attention(call.impl())) return attention_node(call);
    JsonMembers keywords = mode_of(call);
    if (!call.states.empty())
      keywords.emplace_back("initial_state", json_list(tensors(call.states)));
    if (!call.keras_masks.empty())
      keywords.emplace_back("mask", one_or_list(tensors(call.keras_masks)));
    return json_object({{"args", arguments(call)}, {"kwargs", json_object(keywords)}});
  }

 private:
  static JsonMembers mode_of(const LayerCall& call) {
    if (!call.training) return {};
    return {{"training", *call.training ? "1" : "0"}};
  }

  static void check(const LayerCall& call) {
    const LayerImpl& layer = call.impl();
    constexpr std::string_view kRemedy = "give it a mask from an Input, with .mask";
    if (call.lengths.defined()) {
      layer.refuse("a call with lengths cannot be saved in Keras's format; {}", kRemedy);
    }
    const bool custom = dynamic_cast<const CustomLayerImpl*>(&layer) != nullptr;
    if (!call.masks.empty() && !custom && !keras_takes_mask(layer)) {
      layer.refuse("Keras's layer takes no mask, so this call cannot be saved");
    }
    // With initial states, Keras's other backends heed only a mask that the call spells out.
    if (!call.states.empty() && call.keras_masks.empty() && !call.omits_mask &&
        LayerCall::spec_of(call.inputs[0]).mask_rank > 0) {
      layer.refuse(
          "a call with initial states cannot be saved if its mask comes from a nested model or a "
          "custom layer; {}",
          kRemedy);
    }
  }

  std::string attention_node(const LayerCall& call) const {
    std::vector<std::string> positional;
    JsonMembers keywords = mode_of(call);
    for (const auto& [keyword, symbol] : attention_arguments(call)) {
      if (keyword.empty()) {
        positional.push_back(tensor(symbol));
      } else {
        keywords.emplace_back(keyword, tensor(symbol));
      }
    }
    if (is_causal(call.impl())) keywords.emplace_back("use_causal_mask", "true");
    return json_object({{"args", json_list(positional)}, {"kwargs", json_object(keywords)}});
  }

  std::string arguments(const LayerCall& call) const {
    const std::vector<std::string> inputs = tensors(call.inputs);
    const auto* operation = dynamic_cast<const Operation*>(&call.impl());
    if (operation == nullptr) {
      return json_list({takes_list(call.impl()) ? json_list(inputs) : one_or_list(inputs)});
    }
    std::vector<std::string> items;
    std::size_t next = 0;
    for (const auto& constant : operation->constants()) {
      if (const auto* number = std::get_if<double>(&constant)) {
        items.push_back(json_number(*number));
      } else {
        const auto* array = std::get_if<Tensor>(&constant);
        items.push_back(array != nullptr ? array_json(*array) : inputs[next++]);
      }
    }
    if (const auto* key = operation->key()) items.push_back(key_json(*key));
    return operation->takes_list() ? json_list({json_list(items)}) : json_list(items);
  }

  std::vector<std::string> tensors(const Symbols& symbols) const {
    std::vector<std::string> items;
    for (const Symbol& symbol : symbols)
      items.push_back(symbol.defined() ? tensor(symbol) : "null");
    return items;
  }

  std::string tensor(const Symbol& symbol) const {
    const Spec& spec = LayerCall::spec_of(symbol);
    const JsonMembers config{{"shape", ValueWriter{"shape"}(spec.shape)},
                             {"dtype", json_string(to_string(spec.dtype))},
                             {"keras_history", history(symbol, 0)}};
    return json_object({{"class_name", R"("__keras_tensor__")"}, {"config", json_object(config)}});
  }

  std::string history(const Symbol& symbol, int first) const {
    const LayerCall& call = LayerCall::of(symbol);
    const FunctionalModel::Member& member = model_->member_of(call);
    const auto index = std::ranges::find(member.calls, &call) - member.calls.begin();
    return json_list({json_string(member.name), std::to_string(first + index),
                      std::to_string(LayerCall::output_of(symbol))});
  }

  const FunctionalModel* model_;
};

class ModelWriter {
 public:
  explicit ModelWriter(const Model& root) { count_uses(root); }

  /// A layer `in_graph` comes with its calls.
  JsonMembers object(const Layer& layer, bool in_graph = false) {
    LayerImpl& impl = LayerImpl::of(layer);
    JsonMembers members = unshared_object(impl, in_graph);
    if (const Use& use = uses_[&impl]; use.count > 1) {
      members.emplace_back("shared_object_id", std::to_string(use.id));
    }
    return members;
  }

 private:
  struct Use {
    int count = 0;
    std::size_t id = 0;
  };

  void count_uses(const Layer& layer) {
    const LayerImpl& impl = LayerImpl::of(layer);
    Use& use = uses_[&impl];
    if (use.count++ > 0) return;
    use.id = uses_.size();
    if (dynamic_cast<const ModelImpl*>(&impl) == nullptr) return;
    for (const Layer& inner : impl.sublayers()) count_uses(inner);
  }

  JsonMembers unshared_object(LayerImpl& layer, bool in_graph = false) {
    if (const auto* model = dynamic_cast<const SequentialModel*>(&layer)) return sequential(*model);
    if (const auto* model = dynamic_cast<const FunctionalModel*>(&layer)) return functional(*model);
    const bool custom = dynamic_cast<const CustomLayerImpl*>(&layer) != nullptr;
    if (custom && !registered_factory(layer.class_name())) {
      layer.refuse("cannot be saved, as it could not be loaded; call register_layer(\"{}\", ...)",
                   layer.class_name());
    }
    Description description = layer.describe();
    if (dynamic_cast<const InputLayer*>(&layer) != nullptr) description.config.erase("trainable");
    if (in_graph && is_attention(layer)) description.config.erase("use_causal_mask");
    const std::string_view module = layer.is_model() ? "surefit" : keras_module_of(layer);
    return object_members(custom ? "" : module, description.class_name,
                          config_members(description.config));
  }

  JsonMembers sequential(const SequentialModel& model) {
    std::vector<std::string> layers;
    // Keras builds the layers from the Input, so it must hold all the sizes that they needed.
    if (const std::optional<Spec> spec = model.built_for()) {
      const std::string name = model.input() ? model.input()->name() : model.name() + "_input";
      const DType dtype = spec->dtype == DType::UInt8 ? DType::Float32 : spec->dtype;
      const Input input({spec->shape.begin() + 1, spec->shape.end()},
                        {.dtype = dtype, .name = name});
      layers.push_back(json_object(unshared_object(LayerImpl::of(input))));
    } else if (const auto& input = model.input()) {
      layers.push_back(json_object(unshared_object(LayerImpl::of(*input))));
    }
    for (const Layer& layer : model.sublayers()) layers.push_back(json_object(object(layer)));
    JsonMembers config = config_members(model.describe().config);
    config.emplace_back("layers", json_list(layers));
    JsonMembers members = object_members("keras", "Sequential", config);
    // Keras 3.16 builds a Sequential from this alone. It must be the shape of the Input.
    if (const std::optional<Spec> spec = model.built_for()) {
      Shape shape = spec->shape;
      shape[0] = kAnySize;
      members.emplace_back("build_config",
                           json_object({{"input_shape", ValueWriter{"input_shape"}(shape)}}));
    }
    return members;
  }

  JsonMembers functional(const FunctionalModel& model) {
    const Connections connections(model);
    std::vector<std::string> layers;
    for (const FunctionalModel::Member& member : model.members()) {
      std::vector<std::string> nodes;
      for (const LayerCall* call : member.calls) {
        if (!call->inputs.empty()) nodes.push_back(connections.node(*call));
      }
      JsonMembers entry = member_object(member);
      entry.emplace_back("name", json_string(member.name));
      entry.emplace_back("inbound_nodes", json_list(nodes));
      layers.push_back(json_object(entry));
    }
    JsonMembers config = config_members(model.describe().config);
    config.emplace_back("layers", json_list(layers));
    config.emplace_back("input_layers", connections.ends(model.inputs()));
    config.emplace_back("output_layers", connections.ends(model.outputs()));
    return object_members("keras.src.models.functional", "Functional", config);
  }

  JsonMembers member_object(const FunctionalModel::Member& member) {
    const auto* operation = dynamic_cast<const Operation*>(&LayerImpl::of(member.layer));
    if (operation == nullptr) return object(member.layer, true);
    JsonMembers config = config_members(operation->config());
    config.emplace_back("name", json_string(member.name));
    return object_members("keras.src.ops.numpy", operation->class_name(), config);
  }

  std::map<const LayerImpl*, Use> uses_;
};

}  // namespace

JsonMembers model_members(const Model& model) { return ModelWriter(model).object(model); }

std::string object_json(const Description& description, std::string_view module) {
  return json_object(
      object_members(module, description.class_name, config_members(description.config)));
}

}  // namespace surefit::keras
