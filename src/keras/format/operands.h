#pragma once

// The arguments of bare operations that are not symbols: constant arrays, and GetItem's key.

#include <string>
#include <vector>

#include "io/json.h"
#include "nn/layers/operation.h"

namespace surefit::keras {

/// Whether `value` is a serialised NumPy array or tensor.
bool is_array(const Json& value);
/// As float32, from such an array, from nested lists or from a number.
Tensor read_array(const Json& value);
std::string array_json(const Tensor& array);

std::vector<Subscript> read_key(const Json& value);
std::string key_json(const std::vector<Subscript>& key);

}  // namespace surefit::keras
