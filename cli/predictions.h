#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "core/shape.h"
#include "surefit/dataset.h"
#include "surefit/model.h"

namespace surefit::cli {

/// Gives the outputs for the part of the data that begins at sample `first`.
using PredictPart = std::function<Tensor(const Dataset& part, std::int64_t first)>;

/// Writes a .npy or a CSV file, atomically, and returns the type of all the outputs. With many
/// classes those are far larger than the data, so they are computed and written in parts.
///
/// A CSV file has a row for each sample: its origin and its ids, and then its class and each
/// class's probability if the outputs are those of named classes, or else the outputs. For arrays
/// and a model without class names it holds only the outputs.
TensorType write_predictions(const std::string& path, const Model& model, const Dataset& data,
                             std::int64_t batch_size, const PredictPart& predict);

}  // namespace surefit::cli
