#pragma once

// The model that `train` chooses for images when there is no MODEL.

#include "commands.h"
#include "running.h"

namespace surefit::cli {

/// For a folder of images, or a table that lists them. Large images are read smaller.
ReadyToTrain prepare_for_image_files(const TrainArguments& arguments, Report& report);

/// Whether data of another format holds images, with labels that `prepare_image_model` can learn.
bool are_images(const Dataset& data, const TrainArguments& arguments);
/// `data` is as it was opened: nothing is held out yet.
ReadyToTrain prepare_image_model(DataSplits data, const TrainArguments& arguments, Report& report);

}  // namespace surefit::cli
