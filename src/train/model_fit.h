#pragma once

#include "surefit/model.h"

namespace surefit {

/// Throws the InputError that `fit` or `evaluate` would for data that does not suit the compiled
/// model. Builds the model, but runs nothing.
void check_data(const Model& model, const Arrays& x, const Arrays& y);

}  // namespace surefit
