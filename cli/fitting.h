#pragma once

// The stages of `train`: each is one call of `fit`, whatever its ending.

#include <cstddef>

#include "commands.h"
#include "running.h"

namespace surefit::cli {

/// Each class's weight in the loss, by --class-weight. Empty without that flag.
std::map<std::int64_t, double> class_weights(const TrainArguments& arguments, const Dataset& data);

/// Gives the JSON object the history and the best epoch.
void set_history(const StageResult& result, Report& report);

/// Fits the stage with this number. Throws unless it ran to its end, after saving the weights so
/// far.
StageResult fit_stage(ReadyToTrain& ready, std::size_t number, FitOptions options,
                      const TrainArguments& arguments, Report& report);

[[noreturn]] void end_as_interrupted(History history, std::string message, std::string fix);

/// Gives the model an optimizer for any later run, as that of a finished schedule has a rate of 0.
void leave_trainable(Model model, const Optimizer& optimizer);

}  // namespace surefit::cli
