#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "surefit/device.h"
#include "surefit/error.h"
#include "surefit/finding.h"
#include "surefit/tensor.h"

namespace surefit {

/// The loss and the metrics by Keras's names, such as "loss", "accuracy" and "val_loss".
using Logs = std::map<std::string, double>;

using NamedTensors = std::map<std::string, Tensor>;

/// The record of one `fit`.
struct History {
  /// One value for each epoch, under the names of Logs.
  std::map<std::string, std::vector<double>> metrics;
  /// Each epoch's wall time from shuffling until the device is idle, without validation.
  std::vector<double> epoch_seconds;
  std::int64_t steps_per_epoch = 0;
  Device device;
  std::vector<Finding> findings;
  bool interrupted = false;  ///< Whether `FitOptions::interrupt` cut the run short.
};

/// Training was stopped by a finding of severity Error, the last in `history().findings`.
class TrainingError : public Error {
 public:
  TrainingError(const std::string& message, History history)
      : Error(message), history_(std::make_shared<const History>(std::move(history))) {}

  /// Holds the epochs that were completed.
  const History& history() const { return *history_; }

 private:
  std::shared_ptr<const History> history_;  // Shared, so that copying the error cannot throw.
};

}  // namespace surefit
