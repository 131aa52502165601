#include "default_model.h"

namespace surefit::cli {

TrainArguments for_default_model(TrainArguments arguments) {
  return with_checked_out(std::move(arguments));
}

ReadyToTrain prepare_default_model(const TrainArguments& /*arguments*/, Report& /*report*/) {
  fail<UsageError>("MODEL is required");
}

}  // namespace surefit::cli
