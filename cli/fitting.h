#pragma once

// The stages of `train`: each is one call of `fit`, whatever its ending.

#include <cstddef>

#include "commands.h"
#include "running.h"

namespace surefit::cli {

/// Each class's weight in the loss, by --class-weight. Empty without that flag.
std::map<std::int64_t, double> class_weights(const TrainArguments& arguments, const Dataset& data);

/// Fits the stage with this number, and returns the logs of the epoch whose weights the model then
/// has. Throws unless the stage ran to its end, after saving the weights so far.
Logs fit_stage(ReadyToTrain& ready, std::size_t number, FitOptions options,
               const TrainArguments& arguments, Report& report);

[[noreturn]] void end_as_interrupted(History history, std::string message, std::string fix);

}  // namespace surefit::cli
