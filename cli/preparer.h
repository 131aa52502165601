#pragma once

#include "commands.h"
#include "running.h"

namespace surefit::cli {

/// The part of `train` that depends on what MODEL is.
struct Preparer {
  /// Fills in the defaults of its kind of run. Throws for a flag that does not apply, and for a bad
  /// --out. It runs before anything is read.
  TrainArguments (*check)(TrainArguments);
  ReadyToTrain (*prepare)(const TrainArguments&, Report&);
};

Preparer preparer_for(const TrainArguments& arguments);

}  // namespace surefit::cli
