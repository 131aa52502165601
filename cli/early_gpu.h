#pragma once

#include <future>
#include <string>

#include "commands.h"
#include "surefit/dataset.h"
#include "train/placement/placement.h"

namespace surefit::cli {

/// Opening a GPU takes about half a second, which reading the data can fill. `fit` makes the
/// choice for "auto", so this opens one only on good grounds to expect it.
class EarlyGpu {
 public:
  /// Starts if a GPU is named, or if the same command took one last time. For any other long
  /// job it starts just the driver, which is half of that time and takes nothing from a card.
  explicit EarlyGpu(const TrainArguments& arguments);

  /// Starts if training the built model on this data clearly wants a GPU.
  void consider(const Model& model, const Dataset& data);
  /// The device to ask `fit` for. Reports one that was named.
  std::string request(Report& report);
  void remember(Device used) const;

 private:
  FitOptions options_;
  std::string key_;  ///< Empty unless there is a choice to make.
  bool took_gpu_ = false;
  std::future<Placement> named_;
  std::future<void> ahead_, driver_;
};

}  // namespace surefit::cli
