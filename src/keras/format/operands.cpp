#include "keras/format/operands.h"

#include <span>

#include "core/shape.h"
#include "keras/format/object.h"

namespace surefit::keras {
namespace {

void read_elements(const Json& value, std::span<const std::int64_t> shape, std::vector<float>& to) {
  if (shape.empty()) {
    to.push_back(static_cast<float>(value.is_bool() ? value.as<bool>() : value.as<double>()));
    return;
  }
  const std::vector<Json> items = value.items();
  if (std::ssize(items) != shape[0])
    value.refuse("expected {} items, as in the array's first list, got {}", shape[0], items.size());
  for (const Json& item : items) read_elements(item, shape.subspan(1), to);
}

std::string elements_json(std::span<const std::int64_t> shape, const float*& next) {
  if (shape.empty()) return json_number(*next++);
  std::vector<std::string> items(shape[0]);
  for (std::string& item : items) item = elements_json(shape.subspan(1), next);
  return json_list(items);
}

std::string tagged_json(std::string_view tag, const JsonMembers& config) {
  return json_object({{"class_name", json_string(tag)}, {"config", json_object(config)}});
}

Subscript read_subscript(const Json& value) {
  if (value.is_null()) return NewAxis();
  if (!value.is_object() && !value.is_list()) return value.as<std::int64_t>();
  const std::string kind = value.is_list() ? "" : class_name(value);
  if (kind == "__ellipsis__") return Ellipsis();
  if (kind != "__slice__") {
    value.refuse("expected a number, a slice, None or an ellipsis as an index, got {}",
                 value.describe());
  }
  const Json config = value["config"];
  Slice range;
  config.read("start", range.start);
  config.read("stop", range.stop);
  config.read("step", range.step);
  return range;
}

std::string subscript_json(const Subscript& item) {
  if (const auto* place = std::get_if<std::int64_t>(&item)) return std::to_string(*place);
  if (std::holds_alternative<NewAxis>(item)) return "null";
  if (std::holds_alternative<Ellipsis>(item)) return tagged_json("__ellipsis__", {});
  const auto& [start, stop, step] = std::get<Slice>(item);
  const auto end = [](std::optional<std::int64_t> at) { return at ? std::to_string(*at) : "null"; };
  return tagged_json("__slice__", {{"start", end(start)},
                                   {"stop", end(stop)},
                                   {"step", step == 1 ? "null" : std::to_string(step)}});
}

}  // namespace

bool is_array(const Json& value) {
  const auto name = value.is_object() ? value.find("class_name") : std::nullopt;
  return name &&
         (name->as<std::string>() == "__numpy__" || name->as<std::string>() == "__tensor__");
}

Tensor read_array(const Json& value) {
  if (is_array(value)) value["config"].ignore({"dtype"});
  const Json lists = is_array(value) ? value["config"]["value"] : untupled(value);
  Shape shape;
  for (Json inner = lists; inner.is_list();) {
    const std::vector<Json> items = inner.items();
    if (items.empty() || shape.size() == kMaxRank)
      inner.refuse("expected an array with elements, and at most {} axes", kMaxRank);
    shape.push_back(std::ssize(items));
    inner = items[0];
  }
  std::vector<float> elements;
  read_elements(lists, shape, elements);
  return Tensor::from(elements, shape);
}

std::string array_json(const Tensor& array) {
  const std::vector<float> elements = array.to_vector<float>();
  const float* next = elements.data();
  return tagged_json("__tensor__",
                     {{"value", elements_json(array.shape(), next)}, {"dtype", R"("float32")"}});
}

std::vector<Subscript> read_key(const Json& value) {
  const Json items = untupled(value);
  if (!items.is_list()) return {read_subscript(items)};
  std::vector<Subscript> key;
  for (const Json& item : items.items()) key.push_back(read_subscript(item));
  return key;
}

std::string key_json(const std::vector<Subscript>& key) {
  std::vector<std::string> items;
  items.reserve(key.size());
  for (const Subscript& item : key) items.push_back(subscript_json(item));
  return json_list(items);
}

}  // namespace surefit::keras
