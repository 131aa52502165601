#pragma once

#include <cstdint>

#include "keras/model_fit.h"
#include "keras/model_steps.h"
#include "nn/model_state.h"

namespace surefit {

/// The training and the validation task of one `fit`, which follow the model as callbacks change
/// it. The tasks point to this object.
class ModelTasks {
 public:
  ModelTasks(const Model& model, const FitData& data, const ClassWeights& class_weight);
  ModelTasks(const ModelTasks&) = delete;
  ModelTasks& operator=(const ModelTasks&) = delete;

  Task training() const { return following(training_); }
  Task validation() const { return following(validation_); }

  /// If the model has changed, makes the tasks anew and raises their version. Throws InputError if
  /// it can no longer be trained on this data.
  void refresh();

 private:
  void make_tasks();
  Task following(const Task& present) const;

  const Model& model_;
  const FitData& data_;
  const ClassWeights& class_weight_;
  ModelState state_;
  Task training_;
  Task validation_;
  std::uint64_t version_ = 0;
};

}  // namespace surefit
