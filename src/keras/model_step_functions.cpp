#include "keras/model_step_functions.h"

#include <utility>

namespace surefit {
namespace {

void require_labels(const ModelImpl& model, const Objectives& objectives,
                    const BatchLayout& layout) {
  for (std::size_t i = 0; i < objectives.output_names.size(); ++i) {
    if (!objectives.needs_labels(i) || layout.labels.at(i)) continue;
    model.refuse(
        "output \"{}\" was not scored when fit began, so its labels were not taken; score "
        "it from the start, or call fit again",
        objectives.output_names[i]);
  }
}

}  // namespace

ModelStepFunctions::ModelStepFunctions(const Model& model, const FitData& data,
                                       const ClassWeights& class_weight)
    : model_(model),
      data_(data),
      class_weight_(class_weight),
      state_(ModelState::of(ModelImpl::of(model))) {
  make_step_functions();
}

void ModelStepFunctions::refresh() {
  ModelState state = ModelState::of(ModelImpl::of(model_));
  if (state == state_) return;
  state_ = std::move(state);
  make_step_functions();
  ++version_;
}

void ModelStepFunctions::make_step_functions() {
  ModelImpl& model = ModelImpl::of(model_);
  const Variables learned = model_.trainable_weights();
  if (learned.empty()) model.refuse("has no trainable weights, so there is nothing to fit");
  const Objectives objectives(model_, model_.setup());
  require_labels(model, objectives, data_.training.layout);
  training_ = training_step_function(model, objectives, data_.training.layout,
                                     model_.setup().optimizer, learned, class_weight_);
  if (data_.validation)
    validation_ = testing_step_function(model, objectives, data_.validation->layout);
}

StepFunction ModelStepFunctions::following(const StepFunction& present) const {
  return {.step = [&present](const Tensors& batch) { present.step(batch); },
          .reset_metrics = [&present] { present.reset_metrics(); },
          .read_metrics = [&present] { return present.read_metrics(); },
          .version = [this] { return version_; }};
}

}  // namespace surefit
