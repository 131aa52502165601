#pragma once

// `train` without a MODEL, on a table, texts or arrays.

#include "commands.h"
#include "running.h"

namespace surefit::cli {

/// Throws for flags that need a MODEL, and for a bad --out.
TrainArguments for_default_model(TrainArguments arguments);
/// Reads the data, holds out the validation set, and makes and compiles a model that suits them.
ReadyToTrain prepare_default_model(const TrainArguments& arguments, Report& report);

}  // namespace surefit::cli
