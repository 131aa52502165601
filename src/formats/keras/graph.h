#pragma once

#include <functional>
#include <span>

#include "formats/keras/object.h"
#include "surefit/model.h"

namespace surefit::keras {

/// A functional model from its config. `read_member` makes the Input, layer or model of an entry.
Model read_graph(const Json& config, const std::function<Layer(const Json&)>& read_member);

std::span<const Class<Layer>> merge_layers();

}  // namespace surefit::keras
