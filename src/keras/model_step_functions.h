#pragma once

#include <cstdint>

#include "keras/model_fit.h"
#include "keras/model_steps.h"
#include "nn/model_state.h"

namespace surefit {

/// The training and the validation step function of one `fit`, which follow the model as callbacks
/// change it. The step functions point to this object.
class ModelStepFunctions {
 public:
  ModelStepFunctions(const Model& model, const FitData& data, const ClassWeights& class_weight);
  ModelStepFunctions(const ModelStepFunctions&) = delete;
  ModelStepFunctions& operator=(const ModelStepFunctions&) = delete;

  StepFunction training() const { return following(training_); }
  StepFunction validation() const { return following(validation_); }

  /// If the model has changed, makes the step functions anew and raises their version. Throws
  /// InputError if it can no longer be trained on this data.
  void refresh();

 private:
  void make_step_functions();
  StepFunction following(const StepFunction& present) const;

  const Model& model_;
  const FitData& data_;
  const ClassWeights& class_weight_;
  ModelState state_;
  StepFunction training_;
  StepFunction validation_;
  std::uint64_t version_ = 0;
};

}  // namespace surefit
