#pragma once

// The stages that train a default model: a trial of each recipe, and perhaps a refit.

#include "commands.h"
#include "running.h"

namespace surefit::cli {

/// Whether the flags say that the labels are amounts.
bool asks_for_amounts(const TrainArguments& arguments);

/// Holds out the validation set, and says what it chose. The stages refer to `arguments` and
/// `report`.
ReadyToTrain search_recipes(DataSplits data, const TrainArguments& arguments, Report& report);

}  // namespace surefit::cli
