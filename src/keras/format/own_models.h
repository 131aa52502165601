#pragma once

#include <string>

#include "io/json.h"
#include "surefit/model.h"

namespace surefit::keras {

using OwnModelReader = Model (*)(const std::string& class_name, const Json& config);

/// The reader of a class of model that Surefit has and Keras lacks, such as "Bert". Null for any
/// other name. Defined in models/registry.cpp.
OwnModelReader reader_of_own_model(const std::string& class_name);

}  // namespace surefit::keras
