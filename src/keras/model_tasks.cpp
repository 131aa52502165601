#include "keras/model_tasks.h"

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

ModelTasks::ModelTasks(const Model& model, const FitData& data, const ClassWeights& class_weight)
    : model_(model),
      data_(data),
      class_weight_(class_weight),
      state_(ModelState::of(ModelImpl::of(model))) {
  make_tasks();
}

void ModelTasks::refresh() {
  ModelState state = ModelState::of(ModelImpl::of(model_));
  if (state == state_) return;
  state_ = std::move(state);
  make_tasks();
  ++version_;
}

void ModelTasks::make_tasks() {
  ModelImpl& model = ModelImpl::of(model_);
  const Variables learned = model_.trainable_weights();
  if (learned.empty()) model.refuse("has no trainable weights, so there is nothing to fit");
  const Objectives objectives(model_, model_.setup());
  require_labels(model, objectives, data_.training.layout);
  training_ = training_task(model, objectives, data_.training.layout, model_.setup().optimizer,
                            learned, class_weight_);
  if (data_.validation) validation_ = testing_task(model, objectives, data_.validation->layout);
}

Task ModelTasks::following(const Task& present) const {
  return {.step = [&present](const Tensors& batch) { present.step(batch); },
          .reset_metrics = [&present] { present.reset_metrics(); },
          .read_metrics = [&present] { return present.read_metrics(); },
          .version = [this] { return version_; }};
}

}  // namespace surefit
