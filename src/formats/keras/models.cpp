#include <array>

#include "formats/keras/object.h"
#include "formats/keras/read.h"

namespace surefit::keras {
namespace {

Shape without_batch(const Json& value) {
  const Shape shape = read_shape(value);
  if (shape.empty()) value.refuse("expected a shape that begins with the batch axis, got []");
  return {shape.begin() + 1, shape.end()};
}

// The shape of one sample, in any of the spellings by which a layer declares it.
std::optional<Shape> declared_shape(const Json& config) {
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
  if (const auto value = config.find("input_dim")) declare(*value, {value->as<std::int64_t>()});
  return shape;
}

Layer read_input(const Json& config) {
  // Data keeps its own dtype, so this one only has to be among those that data can have.
  if (const auto dtype = config.find("dtype")) {
    dtype->blame([&] { return parse_dtype(dtype->as<std::string>()); });
  }
  for (const char* key : {"sparse", "ragged", "optional"}) config.allow_only(key, "false");
  const std::optional<Shape> shape = declared_shape(config);
  if (!shape) config.refuse("expected the key \"batch_shape\", got {}", config.describe());
  return Input(*shape, read_layer_options(config));
}

Layer read_member(const Json& object) {
  const std::string name = class_name(object);
  const Json config = object.member("config");
  if (name == "InputLayer") return read_input(config);
  if (name == "Sequential") return read_model(object);
  // Keras lets any layer state an input shape, and heeds only the first layer's.
  declared_shape(config);
  return read_layer(object);
}

Model sequential(const Json& config) {
  Sequential model({}, read_layer_options(config));
  const std::vector<Json> layers = config["layers"].items();
  if (layers.empty()) config["layers"].refuse("expected at least one layer");

  const auto built = config.find("build_input_shape");
  if (class_name(layers[0]) != "InputLayer") {
    std::optional<Shape> shape = declared_shape(layers[0].member("config"));
    if (!shape && built) shape = without_batch(*built);
    if (shape) layers[0].blame([&] { model.add(Input(*shape)); });
  }
  for (const Json& layer : layers) layer.blame([&] { model.add(read_member(layer)); });
  if (model.layers().empty()) config["layers"].refuse("expected a layer after the input");
  read_layer_basics(config, model);
  return model;
}

constexpr auto kModels = std::to_array<Class<Model>>({
    {"Sequential", sequential},
});

}  // namespace

Model read_model(const Json& object) {
  // Only the outermost model's compile_config counts, and ModelFile reads that.
  object.ignore({"build_config", "compile_config"});
  return read_object(object, "model", kModels);
}

}  // namespace surefit::keras
