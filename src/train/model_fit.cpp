// Model's fit, evaluate and predict: they turn a model into tasks for the loop. The loop itself
// knows nothing of layers.

#include "train/model_fit.h"

#include <utility>

#include "nn/model.h"
#include "surefit/random.h"
#include "train/callback_runner.h"
#include "train/checkpoint_folder.h"
#include "train/inference.h"
#include "train/loop.h"
#include "train/model_steps.h"
#include "train/progress_bar.h"

namespace surefit {

/// Its functions point to the model that owns it.
struct InferenceCache {
  Device device;
  std::vector<LayerImpl*> layers;  ///< Adding one, at any depth, makes the plans stale.
  std::vector<bool> trainable;     ///< Frozen layers add no penalty to the loss.
  Predictor predict;
  std::optional<Evaluator> evaluate{};
  BatchLayout evaluated{};  ///< What `evaluate` was compiled for.
};

namespace {

/// May take its rows off `training`.
std::optional<ModelData> validation_data(const Model& model, const Objectives& objectives,
                                         ModelData& training, const FitOptions& options) {
  if (!options.validation_data) {
    if (options.validation_split == 0) return std::nullopt;
    return ModelData{split_off(training.rows, options.validation_split), training.layout};
  }
  if (options.validation_split != 0) fail("give validation_split or validation_data, not both");
  try {
    const ValidationData& given = *options.validation_data;
    return checked_data(model, objectives, given.x, given.y, given.sample_weight);
  } catch (const InputError& error) {
    fail("validation_data: {}", error.what());
  }
}

InferenceCache& inference_for(ModelImpl& model, const std::string& request) {
  if (!request.empty() || !model.last_device) {
    const Placement placement = place(request);
    for (const Finding& finding : placement.findings) ProgressBar().on_finding(finding);
    model.last_device = placement.device;
  }
  const Device device = *model.last_device;
  std::vector<LayerImpl*> layers = model.all_layers();
  std::vector<bool> trainable;
  for (const Variable& weight : model.weights()) trainable.push_back(weight.trainable());
  const InferenceCache* cache = model.inference.get();
  if (cache == nullptr || cache->device != device || cache->layers != layers ||
      cache->trainable != trainable) {
    const auto predict = [&model](const Tensors& batch) {
      CallContext context;
      return model(batch, context);
    };
    model.inference = std::make_shared<InferenceCache>(InferenceCache{
        device, std::move(layers), std::move(trainable), Predictor(predict, device)});
  }
  return *model.inference;
}

}  // namespace

void check_data(const Model& model, const Arrays& x, const Arrays& y) {
  checked_data(model, Objectives(model, model.setup()), x, y, {});
}

History Model::fit(const Arrays& x, const Arrays& y, const FitOptions& options) {
  ModelImpl& model = ModelImpl::of(*this);
  if (options.resume && options.run_dir.empty()) fail("resume needs a run_dir to resume from");
  const Objectives objectives(*this, setup());
  ModelData training = checked_data(*this, objectives, x, y, options.sample_weight);
  const std::optional<ModelData> validation = validation_data(*this, objectives, training, options);
  const Variables learned = trainable_weights();
  if (learned.empty()) model.refuse("has no trainable weights, so there is nothing to fit");

  const Task step = training_task(model, objectives, training.layout, setup().optimizer, learned,
                                  options.class_weight);
  TrainingJob job{.training = {step, training.rows},
                  .epochs = options.epochs,
                  .batch_size = options.batch_size,
                  .tf32 = options.tf32,
                  .initial_epoch = options.initial_epoch,
                  .checkpoint_seconds = options.checkpoint_seconds,
                  .interrupt = options.interrupt};
  job.stored_elsewhere = [this] {
    Variables stored = setup().optimizer.variables();
    for (const Variable& weight : weights()) stored.push_back(weight);
    return stored;
  };
  if (validation) {
    job.validation = {testing_task(model, objectives, validation->layout), validation->rows};
  }
  if (options.shuffle) job.shuffle_seed = options.seed ? *options.seed : random::next_seed();

  Placement placement = place(options.device);
  std::optional<CheckpointFolder> checkpoints;
  if (!options.run_dir.empty()) checkpoints.emplace(*this, options, job, placement);
  model.last_device = placement.device;
  CallbackRunner runner(*this, objectives, validation.has_value(), options.callbacks);
  if (!options.verbose) return train(job, placement, {&runner});

  ProgressBar bar;
  if (options.device.empty() || options.device == "auto") {
    bar.print_line(
        fmt::format("Training on {}: {}", to_string(placement.device), placement.reason));
  }
  return train(job, placement, {&runner, &bar});
}

Logs Model::evaluate(const Arrays& x, const Arrays& y, const InferenceOptions& options) const {
  ModelImpl& model = ModelImpl::of(*this);
  const Objectives objectives(*this, setup());
  const ModelData data = checked_data(*this, objectives, x, y, options.sample_weight);
  InferenceCache& cache = inference_for(model, options.device);
  if (!cache.evaluate || cache.evaluated != data.layout) {
    cache.evaluate.emplace(testing_task(model, objectives, data.layout), cache.device);
    cache.evaluated = data.layout;
  }
  return (*cache.evaluate)(data.rows, options.batch_size);
}

Tensors Model::predict_all(const Arrays& x, const InferenceOptions& options) const {
  if (!options.sample_weight.empty()) fail("predict takes no sample_weight");
  const Rows rows = input_rows(*this, x);
  return inference_for(ModelImpl::of(*this), options.device).predict(rows, options.batch_size);
}

Tensor Model::predict(const Arrays& x, const InferenceOptions& options) const {
  const ModelImpl& model = ModelImpl::of(*this);
  const auto require_one = [&](std::size_t outputs) {
    if (outputs > 1) model.refuse("has {} outputs; use predict_all", outputs);
  };
  require_one(model.output_names().size());
  const Tensors outputs = predict_all(x, options);
  require_one(outputs.size());
  return outputs.at(0);
}

}  // namespace surefit
