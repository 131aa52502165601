#include "preparer.h"

#include "data/layout.h"
#include "default_model.h"
#include "fine_tuning.h"
#include "image_model.h"
#include "models/vision/backbone.h"
#include "own_model.h"
#include "transfer.h"

namespace surefit::cli {
namespace {

void refuse_head_only(const TrainArguments& arguments) {
  if (!arguments.head_only) return;
  fail<UsageError>(
      "--head-only needs images, and as MODEL a backbone for them: a Hugging Face ResNet or ViT "
      "folder, or a .keras file");
}

ReadyToTrain prepare_bert(const TrainArguments& arguments, Report& report) {
  refuse_head_only(arguments);
  ReadyToTrain ready = prepare_fine_tuning(arguments, report);
  ready.stages.back().monitor = ready.model.class_names().empty() ? "val_loss" : "val_accuracy";
  return ready;
}

ReadyToTrain prepare_without_model(const TrainArguments& arguments, Report& report) {
  refuse_head_only(arguments);
  return holds_images(arguments.data.path, arguments.data.options)
             ? prepare_for_image_files(arguments, report)
             : prepare_default_model(arguments, report);
}

ReadyToTrain prepare_model_file(const TrainArguments& arguments, Report& report) {
  if (std::optional<ReadyToTrain> ready = prepare_file_transfer(arguments, report)) return *ready;
  refuse_head_only(arguments);
  return prepare_own_model(arguments, report);
}

}  // namespace

Preparer preparer_for(const TrainArguments& arguments) {
  const std::string& model = arguments.model.path;
  if (model.empty()) return {for_default_model, prepare_without_model};
  if (!names_folder(model)) return {for_own_model, prepare_model_file};
  if (vision::is_vision_folder(model)) return {with_checked_out, prepare_folder_transfer};
  return {for_fine_tuning, prepare_bert};
}

}  // namespace surefit::cli
