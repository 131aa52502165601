#pragma once

// From Surefit's models to Keras's serialised objects, as JSON text.

#include <string>
#include <string_view>

#include "io/json.h"
#include "nn/description.h"
#include "surefit/model.h"

namespace surefit::keras {

/// The root of config.json, all but its compile_config: module, class_name, config (with every
/// layer) and registered_name. Refuses, by name, a layer that Keras's format cannot hold.
JsonMembers model_members(const Model& model);

/// `{"module", "class_name", "config", "registered_name"}`, with a `module` such as
/// "keras.optimizers". The module of a nested description follows from its key.
std::string object_json(const Description& description, std::string_view module);

}  // namespace surefit::keras
