#pragma once

#include <functional>

#include "io/json.h"
#include "surefit/model.h"

namespace surefit::keras {

/// A functional model from its config. `read_member` makes the Input, layer or model of an entry.
Model read_graph(const Json& config, const std::function<Layer(const Json&)>& read_member);

}  // namespace surefit::keras
