#pragma once

// What all of Keras's serialised objects have in common.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/json.h"
#include "surefit/tensor.h"

namespace surefit::keras {

/// A row of a table of classes: a class's name, and how to make a `Made` from its config.
template <class Made>
struct Class {
  std::string_view name;
  Made (*read)(const Json& config);
};

/// The class of `{"class_name": ..., "config": ...}`. Refuses a class that is not Keras's own.
std::string class_name(const Json& object);

[[noreturn]] void refuse_class(const Json& object, std::string_view kind, std::string_view known);

/// Reads `object` with its row of `classes`. `kind` is what they are, such as "layer".
template <class Classes>
auto read_object(const Json& object, std::string_view kind, const Classes& classes) {
  const std::string name = class_name(object);
  std::string known;
  for (const auto& row : classes) {
    if (row.name == name) {
      const Json config = object.member("config");
      config.ignore({});  // So that its keys are checked even if the class has no options.
      return config.blame([&] { return row.read(config); });
    }
    known += fmt::format("{}{}", known.empty() ? "" : ", ", row.name);
  }
  refuse_class(object, kind, known);
}

/// The name, if `value` is a string or a serialised function.
std::optional<std::string> function_name(const Json& value);

/// The same as `read_object` for what may also be given by name, such as "adam".
template <class Made, class Classes>
Made read_named(const Json& value, std::string_view kind, const Classes& classes) {
  if (const auto name = function_name(value)) return value.blame([&] { return Made(*name); });
  return read_object(value, kind, classes);
}

/// The list inside a serialised tuple; any other value as it is.
Json untupled(const Json& value);

/// Sizes, with kAnySize for null.
Shape read_shape(const Json& value);

/// A number, a list of numbers, or a serialised NumPy array or tensor of either.
std::vector<double> read_numbers(const Json& value);

/// The compute dtype of a layer's "dtype", a name or a policy. By default float32.
DType read_policy(const Json& config);
/// Refuses a config whose "dtype", a name or a policy, is not float32.
void require_float32(const Json& config);

}  // namespace surefit::keras
