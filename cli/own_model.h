#pragma once

// `train` when MODEL is a .keras file or model JSON.

#include "commands.h"
#include "running.h"

namespace surefit::cli {

TrainArguments for_own_model(TrainArguments arguments);
ReadyToTrain prepare_own_model(const TrainArguments& arguments, Report& report);

}  // namespace surefit::cli
