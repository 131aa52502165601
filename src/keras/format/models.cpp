#include <algorithm>
#include <map>

#include "keras/format/graph.h"
#include "keras/format/layers.h"
#include "keras/format/object.h"
#include "keras/format/own_models.h"
#include "keras/format/read.h"
#include "nn/custom_layer.h"

namespace surefit::keras {
namespace {

Shape without_batch(const Json& value) {
  const Shape shape = read_shape(value);
  if (shape.empty()) value.refuse("expected a shape that begins with the batch axis, got []");
  return {shape.begin() + 1, shape.end()};
}

// The shape of one sample, in any of the spellings by which a layer declares it.
std::optional<Shape> declared_shape(const Json& layer) {
  const Json config = layer.member("config");
  std::optional<Shape> shape;
  const auto declare = [&](const Json& value, const Shape& sizes) {
    if (shape && *shape != sizes) {
      value.refuse("expected {}, as another key of this layer says, got {}", to_string(*shape),
                   to_string(sizes));
    }
    shape = sizes;
  };
  for (const char* key : {"batch_shape", "batch_input_shape"}) {
    if (const auto value = config.find(key)) declare(*value, without_batch(*value));
  }
  for (const char* key : {"shape", "input_shape"}) {
    if (const auto value = config.find(key)) declare(*value, read_shape(*value));
  }
  // An Embedding's input_dim is the size of its vocabulary.
  const bool embeds = layer["class_name"].as<std::string>() == "Embedding";
  if (const auto value = config.find("input_dim"); value && !embeds)
    declare(*value, {value->as<std::int64_t>()});
  return shape;
}

Layer read_input(const Json& layer) {
  const Json config = layer.member("config");
  InputOptions options{.name = read_layer_options(config).name};
  if (const auto dtype = config.find("dtype")) {
    options.dtype = dtype->blame([&] { return parse_dtype(dtype->as<std::string>()); });
  }
  for (const char* key : {"sparse", "ragged", "optional"}) config.allow_only(key, "false");
  const std::optional<Shape> shape = declared_shape(layer);
  if (!shape) config.refuse("expected the key \"batch_shape\", got {}", config.describe());
  return Input(*shape, options);
}

// A layer of a class that is not Keras's, if this program has registered one of that name.
std::optional<Layer> read_registered(const Json& object) {
  const auto module = object.find("module");
  const bool custom = module ? !module->as<std::string>().starts_with("keras.")
                             : object.find("registered_name").has_value();
  const auto name = object["class_name"].as<std::string>();
  const LayerFactory factory = custom ? registered_factory(name) : LayerFactory();
  if (!factory) return std::nullopt;

  object.ignore({"registered_name", "build_config"});
  const Json config = object["config"];
  LayerConfig values;
  for (const std::string& key : config.keys()) {
    const Json value = config.member(key);
    if (key == "name" || key == "trainable" || key == "dtype" || value.is_null()) continue;
    if (value.is_string()) {
      values[key] = value.as<std::string>();
    } else if (value.is_bool()) {
      values[key] = value.as<bool>();
    } else {
      values[key] = value.as<double>();
    }
  }
  std::unique_ptr<LayerDefinition> definition;
  try {
    definition = factory(values);
  } catch (const std::exception& error) {
    config.refuse("the factory registered for {} failed: {}", name, error.what());
  }
  Layer layer = CustomLayer(name, std::move(definition), read_layer_options(config));
  read_layer_basics(config, layer);
  return layer;
}

class ModelReader {
 public:
  Model model(const Json& object) {
    // Only the outermost model's compile_config counts, and ModelFile reads that.
    object.ignore({"build_config", "compile_config"});
    if (names_bert(object)) return own_model(object);
    const std::string name = class_name(object);
    if (!is_model(name)) {
      refuse_class(object, "model", "Functional, Sequential, Bert, BertClassifier");
    }
    const Json config = object.member("config");
    const auto read = [this](const Json& inner) { return member(inner); };
    Model model = config.blame(
        [&] { return name == "Sequential" ? sequential(config) : read_graph(config, read); });
    read_basics(config, model);
    return model;
  }

 private:
  static bool is_model(const std::string& name) {
    return name == "Sequential" || name == "Functional";
  }

  static bool names_bert(const Json& object) {
    const auto name = object["class_name"].as<std::string>();
    const auto module = object.find("module");
    return reader_of_own_model(name) != nullptr &&
           (module ? module->as<std::string>() == "surefit" : !object.find("registered_name"));
  }

  static Model own_model(const Json& object) {
    object.ignore({"registered_name", "shared_object_id"});
    const Json config = object.member("config");
    const auto name = object["class_name"].as<std::string>();
    return config.blame([&] { return reader_of_own_model(name)(name, config); });
  }

  // A frozen model freezes its layers, unless one says that it was thawed afterwards.
  static void read_basics(const Json& config, const Model& model) {
    read_policy(config);  // As in Keras, it does not reach the layers, which state their own.
    bool trainable = true;
    config.read("trainable", trainable);
    if (!trainable && !has_thawed_layer(config)) model.set_trainable(false);
  }

  static bool has_thawed_layer(const Json& config) {
    return std::ranges::any_of(config["layers"].items(), [](const Json& layer) {
      const auto trainable = layer.member("config").find("trainable");
      return trainable && trainable->as<bool>();
    });
  }

  // Each further mention of a shared layer repeats the first.
  Layer member(const Json& object) {
    const auto id = object.find("shared_object_id");
    if (!id) return new_member(object);
    const auto key = id->as<std::uint64_t>();
    const auto found = shared_.find(key);
    if (found == shared_.end()) return shared_.emplace(key, new_member(object)).first->second;
    object.ignore({"module", "class_name", "registered_name", "build_config", "compile_config"});
    const Json config = object["config"];
    for (const std::string& option : config.keys()) config.ignore({option});
    return found->second;
  }

  Layer new_member(const Json& object) {
    if (names_bert(object)) return model(object);
    if (const auto layer = read_registered(object)) return *layer;
    const std::string name = class_name(object);
    if (name == "InputLayer") return read_input(object);
    if (is_model(name)) return model(object);
    // Keras lets any layer state an input shape, and heeds only the first layer's.
    declared_shape(object);
    return read_layer(object);
  }

  Model sequential(const Json& config) {
    Sequential model({}, read_layer_options(config));
    const std::vector<Json> layers = config["layers"].items();
    if (layers.empty()) config["layers"].refuse("expected at least one layer");

    const auto built = config.find("build_input_shape");
    if (layers[0]["class_name"].as<std::string>() != "InputLayer") {
      std::optional<Shape> shape = declared_shape(layers[0]);
      if (!shape && built) shape = without_batch(*built);
      if (shape) layers[0].blame([&] { model.add(Input(*shape)); });
    }
    for (const Json& layer : layers) layer.blame([&] { model.add(member(layer)); });
    if (model.layers().empty()) config["layers"].refuse("expected a layer after the input");
    return model;
  }

  std::map<std::uint64_t, Layer> shared_;
};

}  // namespace

Model read_model(const Json& object) { return ModelReader().model(object); }

}  // namespace surefit::keras
