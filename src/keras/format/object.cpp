#include "keras/format/object.h"

#include "io/stream.h"
#include "nn/precision.h"
#include "surefit/layers.h"

namespace surefit::keras {
namespace {

std::optional<Json> policy_name(const Json& config) {
  auto dtype = config.find("dtype");
  if (!dtype || !dtype->is_object()) return dtype;
  if (!class_name(*dtype).ends_with("Policy")) {
    dtype->refuse("expected a dtype or a dtype policy, got {}", dtype->describe());
  }
  return (*dtype)["config"]["name"];
}

}  // namespace

std::string class_name(const Json& object) {
  auto name = object["class_name"].as<std::string>();
  object.ignore({"config", "shared_object_id"});

  // A user's class may bear the name of one of Keras's and do something else. It is told by its
  // module or, where it has none, by being registered.
  std::string module;
  object.read("module", module);
  const bool registered = object.find("registered_name").has_value();
  const std::string package = module.substr(0, module.find('.'));
  const bool builtin = module.empty() ? !registered
                                      : package == "keras" || package == "tf_keras" ||
                                            package == "tensorflow" || package == "builtins";
  if (!builtin) {
    object.refuse(
        "\"{}\" is a custom class ({}), and Surefit never runs code for a model file; use "
        "Keras's own classes",
        printable(name),
        module.empty() ? "registered by its author" : "from the module " + printable(module));
  }
  return name;
}

void refuse_class(const Json& object, std::string_view kind, std::string_view known) {
  const Json name = object["class_name"];
  name.refuse("unsupported {} {}: expected one of {}", kind, name.describe(), known);
}

std::optional<std::string> function_name(const Json& value) {
  if (value.is_string()) return value.as<std::string>();
  if (!value.is_object()) value.refuse("expected a name or an object, got {}", value.describe());
  if (class_name(value) == "function") return value["config"].as<std::string>();
  return std::nullopt;
}

Json untupled(const Json& value) {
  const auto name = value.is_object() ? value.find("class_name") : std::nullopt;
  if (!name || name->as<std::string>() != "__tuple__") return value;
  return value["config"]["value"];
}

Shape read_shape(const Json& value) {
  Shape shape;
  for (const Json& item : value.items()) {
    const std::int64_t size = item.is_null() ? kAnySize : item.as<std::int64_t>();
    if (size < 1 && !item.is_null()) item.refuse("expected a positive size or null, got {}", size);
    shape.push_back(size);
  }
  return shape;
}

std::vector<double> read_numbers(const Json& value) {
  if (value.is_object()) {
    const std::string name = class_name(value);
    if (name != "__numpy__" && name != "__tensor__") {
      value.refuse("expected a number or a list of numbers, got {}", value.describe());
    }
    value["config"].ignore({"dtype"});
    return read_numbers(value["config"]["value"]);
  }
  if (!value.is_list()) return {value.as<double>()};
  std::vector<double> numbers;
  for (const Json& item : value.items()) numbers.push_back(item.as<double>());
  return numbers;
}

DType read_policy(const Json& config) {
  const auto name = policy_name(config);
  return name ? name->blame([&] { return compute_dtype_of(name->as<std::string>()); })
              : DType::Float32;
}

void require_float32(const Json& config) {
  const auto name = policy_name(config);
  if (name && name->as<std::string>() != "float32") {
    name->refuse("unsupported dtype {}: expected \"float32\"", name->describe());
  }
}

}  // namespace surefit::keras
