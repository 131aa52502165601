#pragma once

#include <string>

#include "surefit/dataset.h"
#include "surefit/model.h"

namespace surefit::cli {

/// Writes a CSV file, atomically, with a row for each sample: its origin, and then its class and
/// each class's probability if the outputs are those of named classes, or else the outputs. For
/// arrays and a model without class names it holds only the outputs.
void write_predictions(const std::string& path, const Model& model, const Dataset& data,
                       const Tensor& outputs);

}  // namespace surefit::cli
