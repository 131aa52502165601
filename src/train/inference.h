#pragma once

// One pass over data that is seen once. Unlike a Sweep, these take each batch as an argument, so
// their plans serve any data with the same shape of row, and the data need not fit on the device.

#include <cstdint>

#include "surefit/compile.h"
#include "train/task.h"

namespace surefit {

class Evaluator {
 public:
  Evaluator(const Task& task, Device device);

  /// The task's metrics over all the rows.
  Logs operator()(const Rows& rows, std::int64_t batch_size) const;

 private:
  Task task_;
  CompiledFunction reset_;
  CompiledFunction step_;
  CompiledFunction read_;
};

class Predictor {
 public:
  /// Each result of `function` has one row for each row of the batch.
  Predictor(std::function<Tensors(const Tensors& batch)> function, Device device);

  /// The results for all the rows, on the CPU.
  Tensors operator()(const Rows& rows, std::int64_t batch_size) const;

 private:
  CompiledFunction function_;
};

}  // namespace surefit
