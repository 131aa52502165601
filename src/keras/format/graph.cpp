// A functional model's config lists its layers, and with each the calls that were made of it. An
// argument names its source as [layer, call, output].

#include "keras/format/graph.h"

#include <algorithm>
#include <array>
#include <map>

#include "keras/format/object.h"
#include "keras/format/operands.h"
#include "keras/format/read.h"
#include "nn/custom_layer.h"
#include "nn/functional.h"
#include "nn/layers/attention.h"
#include "nn/layers/input.h"
#include "nn/layers/operation.h"

namespace surefit::keras {
namespace {

bool is_operation(const Json& entry) {
  const auto module = entry.find("module");
  return module && module->as<std::string>().starts_with("keras.src.ops");
}

/// "__keras_tensor__", "__tuple__" and the like; empty for anything but such an object.
std::string tag(const Json& value) {
  if (!value.is_object() || !value.find("class_name")) return {};
  return value["class_name"].as<std::string>();
}

bool is_source(const Json& value) {
  if (!value.is_list()) return false;
  const std::vector<Json> items = value.items();
  return !items.empty() && items[0].is_string();
}

/// What lists, tuples and dictionaries hold, in Keras's order: a dictionary's goes by its keys.
void flatten(const Json& value, std::vector<Json>& leaves) {
  if (value.is_list() && !is_source(value)) {
    for (const Json& item : value.items()) flatten(item, leaves);
  } else if (tag(value) == "__tuple__") {
    flatten(value["config"]["value"], leaves);
  } else if (value.is_object() && tag(value).empty()) {
    for (const std::string& key : value.keys()) flatten(value.member(key), leaves);
  } else {
    leaves.push_back(value);
  }
}

std::vector<Json> leaves_of(const Json& value) {
  std::vector<Json> leaves;
  if (!value.is_null()) flatten(value, leaves);
  return leaves;
}

OperationOptions read_operation(const Json& entry, const std::string& kind) {
  const OperationForm form = entry["class_name"].blame([&] { return operation_form(kind); });
  const Json config = entry.member("config");
  OperationOptions options;
  config.read("name", options.name);
  if (form == OperationForm::Like) {
    if (const auto dtype = config.find("dtype")) {
      options.dtype = dtype->blame([&] { return parse_dtype(dtype->as<std::string>()); });
    }
  } else if (form == OperationForm::Axis || form == OperationForm::Reduction) {
    if (const auto axis = config.find("axis")) {
      options.axes.emplace();
      for (const Json& item : leaves_of(*axis)) options.axes->push_back(item.as<int>());
    }
    if (form == OperationForm::Reduction) config.read("keepdims", options.keep_dims);
  }
  return options;
}

/// The `training` that the model's author gave to a call. Surefit saves it as 0 or 1. Other
/// backends save false or true, and the default of the layer's `call` if none was given, so that
/// value states nothing.
std::optional<bool> stated_mode(const LayerImpl& layer, const Json& keywords) {
  constexpr auto kDefaultsToFalse = std::to_array<std::string_view>(
      {"Dropout", "GaussianNoise", "SpatialDropout1D", "SimpleRNN", "LSTM", "GRU"});
  constexpr auto kDefaultsToTrue = std::to_array<std::string_view>(
      {"CenterCrop", "RandomBrightness", "RandomContrast", "RandomCrop", "RandomFlip",
       "RandomRotation", "RandomTranslation", "RandomZoom", "Resizing"});
  const std::optional<Json> flag = keywords.find("training");
  if (!flag) return std::nullopt;
  if (!flag->is_bool()) return flag->as<int>() != 0;
  const bool training = flag->as<bool>();
  const bool is_custom = dynamic_cast<const CustomLayerImpl*>(&layer) != nullptr;
  const bool is_default =
      training ? std::ranges::count(kDefaultsToTrue, layer.class_name()) > 0
               : is_custom || std::ranges::count(kDefaultsToFalse, layer.class_name()) > 0;
  return is_default ? std::nullopt : std::optional(training);
}

class GraphReader {
 public:
  GraphReader(const Json& layers, const std::function<Layer(const Json&)>& read_member) {
    std::vector<Entry*> listed;
    for (const Json& json : layers.items()) {
      const Json name = json.find("name") ? json["name"] : json["config"]["name"];
      const auto [position, first] = entries_.emplace(name.as<std::string>(), Entry{json});
      if (!first) name.refuse("two layers are named {}; give each its own name", name.describe());
      Entry& entry = position->second;
      if (const auto nodes = json.find("inbound_nodes")) entry.nodes = nodes->items();
      if (!is_operation(json)) entry.layer = json.blame([&] { return read_member(json); });
      if (entry.layer && dynamic_cast<InputLayer*>(&LayerImpl::of(*entry.layer)) != nullptr) {
        if (!entry.nodes.empty()) entry.nodes[0].refuse("an InputLayer takes no inputs");
        entry.results.push_back({input_symbol(*entry.layer)});
      }
      listed.push_back(&entry);
    }
    // Keras lists sources first, so this seldom recurses.
    for (Entry* entry : listed) make_calls(*entry, entry->nodes.size());
  }

  /// The model's inputs or outputs.
  Symbols ends(const Json& value) {
    Symbols symbols;
    for (const Json& source : leaves_of(value)) symbols.push_back(resolve(source, true));
    return symbols;
  }

 private:
  struct Entry {
    Json json;
    std::optional<Layer> layer{};  ///< None for an operation.
    std::vector<Json> nodes{};
    std::vector<Symbols> results{};  ///< Of the calls made so far.
    bool calling = false;
  };

  void make_calls(Entry& entry, std::size_t count) {
    while (entry.results.size() < std::min(count, entry.nodes.size())) {
      const Json node = entry.nodes[entry.results.size()];
      if (entry.calling) node.refuse("this call needs its own result, so the graph has a cycle");
      if (++depth_ > kMaxPending) {
        node.refuse("over {} calls wait for their inputs; list each layer after its sources",
                    kMaxPending);
      }
      if (node.is_list()) {
        node.refuse("these are Keras 2's connections; load and save the model with Keras 3");
      }
      entry.calling = true;
      entry.results.push_back(node.blame([&] {
        return entry.layer ? call_layer(*entry.layer, node) : call_operation(entry.json, node);
      }));
      entry.calling = false;
      --depth_;
    }
  }

  Symbol resolve(const Json& source, bool is_end) {
    const std::vector<Json> parts = source.items();
    if (parts.size() != 3)
      source.refuse("expected [layer, call, output], got {}", source.describe());
    const auto found = entries_.find(parts[0].as<std::string>());
    if (found == entries_.end()) parts[0].refuse("no layer is named {}", parts[0].describe());
    Entry& entry = found->second;
    auto call = parts[1].as<std::uint64_t>();
    // Only for a model's ends does Keras count a functional model's calls from 1.
    if (is_end && call > 0 && entry.layer &&
        dynamic_cast<FunctionalModel*>(&LayerImpl::of(*entry.layer)) != nullptr) {
      --call;
    }
    if (call < entry.nodes.size()) make_calls(entry, call + 1);
    if (call >= entry.results.size()) {
      parts[1].refuse("{} is called {} times, so it has no call {}", parts[0].describe(),
                      entry.nodes.size(), parts[1].describe());
    }
    const Symbols& outputs = entry.results[call];
    const auto output = parts[2].as<std::uint64_t>();
    if (output >= outputs.size()) {
      parts[2].refuse("{} gives {} outputs, so it has no output {}", parts[0].describe(),
                      outputs.size(), output);
    }
    return outputs[output];
  }

  Symbol symbol(const Json& value) {
    if (tag(value) != "__keras_tensor__") {
      value.refuse("expected the output of a layer (__keras_tensor__), got {}", value.describe());
    }
    value["config"].ignore({"shape", "dtype"});  // They follow from the graph.
    return resolve(value["config"]["keras_history"], false);
  }

  Symbols symbols(const Json& value) {
    Symbols found;
    for (const Json& leaf : leaves_of(value)) found.push_back(symbol(leaf));
    return found;
  }

  Symbols call_layer(const Layer& layer, const Json& node) {
    const Json keywords = node.member("kwargs");
    if (is_attention(LayerImpl::of(layer))) return call_attention(layer, node);
    LayerCall call{.layer = layer, .training = stated_mode(LayerImpl::of(layer), keywords)};
    const std::vector<Json> arguments = node["args"].items();
    if (arguments.size() > 2) node["args"].refuse("expected the inputs and any initial states");
    for (const char* key : {"inputs", "sequences"}) {
      if (arguments.empty() && call.inputs.empty()) call.inputs = symbols(keywords.member(key));
    }
    if (!arguments.empty()) call.inputs = symbols(arguments[0]);
    call.states = symbols(arguments.size() == 2 ? arguments[1] : keywords.member("initial_state"));

    const std::vector<Json> masks = leaves_of(keywords.member("mask"));
    if (!std::ranges::all_of(masks, &Json::is_null)) {
      if (masks.size() != call.inputs.size()) {
        keywords["mask"].refuse("expected a mask for each of {} inputs, got {}", call.inputs.size(),
                                masks.size());
      }
      for (const Json& mask : masks) call.masks.push_back(mask.is_null() ? Symbol() : symbol(mask));
    }
    call.omits_mask = !call.states.empty() && call.masks.empty();
    return LayerCall::record(std::move(call));
  }

  Symbols call_attention(const Layer& layer, const Json& node) {
    const Json keywords = node.member("kwargs");
    keywords.allow_only("return_attention_scores", "false");
    bool causal = is_causal(LayerImpl::of(layer)) && !layer.built();
    keywords.read("use_causal_mask", causal);
    if (layer.built() && causal != is_causal(LayerImpl::of(layer))) {
      node.refuse("all calls of one MultiHeadAttention must agree on use_causal_mask");
    }
    set_causal(LayerImpl::of(layer), causal);

    const std::vector<Json> arguments = node["args"].items();
    if (arguments.size() > 3) node["args"].refuse("expected at most a query, a value and a key");
    LayerCall call{.layer = layer,
                   .training = stated_mode(LayerImpl::of(layer), keywords),
                   .positional = arguments.size()};
    for (const std::string role : {"query", "value", "key"}) {
      const std::size_t position = call.inputs.size();
      const Json given = position < arguments.size() ? arguments[position] : keywords.member(role);
      call.omits_key = role == "key" && given.is_null();
      call.inputs.push_back(call.omits_key ? call.inputs.back() : symbol(given));
      const auto mask = keywords.find(role + "_mask");
      call.masks.push_back(mask ? symbol(*mask) : Symbol());
    }
    call.omits_key = call.omits_key && !call.masks.back().defined();
    if (const auto mask = keywords.find("attention_mask")) call.inputs.push_back(symbol(*mask));
    call.masks.resize(std::ranges::any_of(call.masks, &Symbol::defined) ? call.inputs.size() : 0);
    return LayerCall::record(std::move(call));
  }

  Symbols call_operation(const Json& entry, const Json& node) {
    const std::string kind = class_name(entry);
    OperationOptions options = read_operation(entry, kind);
    node.member("kwargs").ignore({});
    std::vector<Json> arguments = node["args"].items();
    if (operation_form(kind) == OperationForm::Key) {
      if (arguments.size() != 2) node["args"].refuse("expected an input and its indices");
      options.key = read_key(arguments[1]);
      arguments.pop_back();
    } else if (operation_form(kind) == OperationForm::Axis) {
      arguments = leaves_of(node["args"]);
    }
    std::vector<Operand> operands;
    operands.reserve(arguments.size());
    for (const Json& argument : arguments) operands.push_back(operand(argument));
    return {apply_operation(kind, operands, options)};
  }

  Operand operand(const Json& value) {
    if (value.is_list() || is_array(value) || tag(value) == "__tuple__") return read_array(value);
    if (value.is_object()) return symbol(value);
    return value.as<double>();
  }

  static constexpr int kMaxPending = 256;

  std::map<std::string, Entry> entries_;
  int depth_ = 0;
};

}  // namespace

Model read_graph(const Json& config, const std::function<Layer(const Json&)>& read_member) {
  GraphReader reader(config["layers"], read_member);
  const Symbols inputs = reader.ends(config["input_layers"]);
  const Json ends = config["output_layers"];
  const Symbols outputs = reader.ends(ends);
  // Outputs that are a dictionary go by its keys, in losses and in logs.
  std::vector<std::string> names;
  if (ends.is_object() && tag(ends).empty()) names = ends.keys();
  if (names.size() != outputs.size()) names.clear();
  return FunctionalModel::handle(
      std::make_shared<FunctionalModel>(inputs, outputs, read_layer_options(config).name, names));
}

}  // namespace surefit::keras
