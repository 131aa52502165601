#pragma once

#include <vector>

#include "io/json.h"
#include "surefit/tensor.h"

namespace surefit::testing {

/// `{"shape": [...], "values": [...]}`, as float32.
inline Tensor array_of(const Json& array) {
  Shape shape;
  for (const Json& size : array["shape"].items()) shape.push_back(size.as<std::int64_t>());
  std::vector<float> values;
  for (const Json& value : array["values"].items()) {
    values.push_back(static_cast<float>(value.as<double>()));
  }
  return Tensor::from(values, shape);
}

}  // namespace surefit::testing
