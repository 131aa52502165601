#pragma once

#include <string>

#include "surefit/model.h"

namespace surefit::keras {

/// The compile_config of a model that was compiled with `setup`, as JSON text.
std::string compile_config_json(const TrainingSetup& setup);

}  // namespace surefit::keras
