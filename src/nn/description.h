#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "surefit/tensor.h"

namespace surefit {

/// An object as Keras serialises it: the class's name, and its arguments under Keras's names.
struct Description {
  /// monostate is None, and so is kAnySize in a Shape. In a vector<int>, -1 is a number.
  using Value = std::variant<std::monostate, bool, std::int64_t, double, std::string, Shape,
                             std::vector<double>, std::vector<int>, std::vector<Shape>,
                             std::shared_ptr<const Description>>;

  std::string class_name;
  std::map<std::string, Value> config{};
};

inline Description::Value nested(Description description) {
  return std::make_shared<const Description>(std::move(description));
}

/// The value, stored as a `Stored`, or None.
template <class Stored, class T>
Description::Value or_none(const std::optional<T>& value) {
  return value ? Description::Value(static_cast<Stored>(*value)) : Description::Value();
}

}  // namespace surefit
