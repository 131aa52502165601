#pragma once

// What is different when MODEL is a Hugging Face BERT folder.

#include <string>

#include "commands.h"
#include "running.h"
#include "surefit/pretrained.h"

namespace surefit::cli {

/// Whether MODEL is a folder. Throws if it is missing, and so may be a name on Hugging Face's hub.
bool names_folder(const std::string& model_path);

/// Whose findings go to the report.
BertFolder open_folder(const std::string& path, Report& report, BertFolderOptions options = {});
/// The folder's model with its own head, for `evaluate` and `predict`. It is compiled.
Model open_classifier(const InferenceArguments& arguments, Report& report);

/// With fine-tuning's defaults. Throws for flags that do not apply, and for a bad --out.
TrainArguments for_fine_tuning(TrainArguments arguments);
/// Reads the data, holds out the validation set, and loads and compiles the model.
ReadyToTrain prepare_fine_tuning(const TrainArguments& arguments, Report& report);

}  // namespace surefit::cli
