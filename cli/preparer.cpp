#include "preparer.h"

#include "default_model.h"
#include "fine_tuning.h"
#include "own_model.h"

namespace surefit::cli {
namespace {

ReadyToTrain prepare_bert(const TrainArguments& arguments, Report& report) {
  ReadyToTrain ready = prepare_fine_tuning(arguments, report);
  ready.stages.back().monitor = ready.model.class_names().empty() ? "val_loss" : "val_accuracy";
  return ready;
}

}  // namespace

Preparer preparer_for(const TrainArguments& arguments) {
  if (arguments.model.path.empty()) return {for_default_model, prepare_default_model};
  if (names_folder(arguments.model.path)) return {for_fine_tuning, prepare_bert};
  return {for_own_model, prepare_own_model};
}

}  // namespace surefit::cli
