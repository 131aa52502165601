#pragma once

// Transfer learning: MODEL is a backbone for images, which gets a new head.

#include <optional>

#include "commands.h"
#include "running.h"

namespace surefit::cli {

/// For a Hugging Face folder of a ResNet or a ViT.
ReadyToTrain prepare_folder_transfer(const TrainArguments& arguments, Report& report);

/// For a .keras file. Nothing, and nothing is printed, if the model is to train as it is: the data
/// are not images, or the model was trained on such data, or its outputs suit their labels.
std::optional<ReadyToTrain> prepare_file_transfer(const TrainArguments& arguments, Report& report);

}  // namespace surefit::cli
