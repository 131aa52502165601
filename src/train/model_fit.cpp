// Model's fit, which turns a model into tasks for the loop. The loop itself knows nothing of
// layers.

#include "train/model_fit.h"

#include "core/ranks.h"
#include "core/refusal.h"
#include "nn/model.h"
#include "surefit/random.h"
#include "train/callback_runner.h"
#include "train/checkpoint_folder.h"
#include "train/loop.h"
#include "train/model_steps.h"
#include "train/place/workload.h"
#include "train/progress_bar.h"
#include "train/report/model_report.h"

namespace surefit {

namespace {

/// May take its rows off `training`.
std::optional<ModelData> validation_data(const Model& model, const Objectives& objectives,
                                         ModelData& training, const FitOptions& options) {
  if (!options.validation_data) {
    if (options.validation_split == 0) return std::nullopt;
    return ModelData{split_off(training.rows, options.validation_split), training.layout};
  }
  if (options.validation_split != 0) fail("give validation_split or validation_data, not both");
  return given_validation(model, objectives, options);
}

Placement place_fit(const TrainingJob& job, const FitOptions& options) {
  if (options.resume && is_automatic(options.device) && gpu_may_exist()) {
    if (const auto before = CheckpointFolder::device_of_run(options.run_dir))
      return place_again(options.device, *before);
  }
  return place(options.device, [&] { return workload_of(job); });
}

}  // namespace

ModelData given_validation(const Model& model, const Objectives& objectives,
                           const FitOptions& options) {
  try {
    const ValidationData& given = *options.validation_data;
    return checked_data(model, objectives, given.x, given.y, given.sample_weight);
  } catch (const InputError& error) {
    fail_about("validation_data", error);
  }
}

LaidOut laid_out(const ModelData& data) { return {{.task = {}, .rows = data.rows}, data.layout}; }

void check_fit_options(const FitOptions& options) {
  if (options.resume && options.run_dir.empty()) fail("resume needs a run_dir to resume from");
}

History run_fit(Model& handle, const Objectives& objectives, const FitData& data,
                const FitOptions& options) {
  ModelImpl& model = ModelImpl::of(handle);
  const Variables learned = handle.trainable_weights();
  if (learned.empty()) model.refuse("has no trainable weights, so there is nothing to fit");

  TrainingJob job{.training = data.training.phase,
                  .epochs = options.epochs,
                  .batch_size = options.batch_size,
                  .tf32 = options.tf32,
                  .initial_epoch = options.initial_epoch,
                  .checks = Checks(options.disabled_checks),
                  .checkpoint_seconds = options.checkpoint_seconds,
                  .interrupt = options.interrupt,
                  .profile = {.enabled = options.profile, .folder = options.run_dir}};
  job.training.task = training_task(model, objectives, data.training.layout,
                                    handle.setup().optimizer, learned, options.class_weight);
  job.stored_elsewhere = [&handle] {
    Variables stored = handle.setup().optimizer.variables();
    for (const Variable& weight : handle.weights()) stored.push_back(weight);
    return stored;
  };
  if (data.validation) {
    job.validation = data.validation->phase;
    job.validation->task = testing_task(model, objectives, data.validation->layout);
  }
  if (options.shuffle) job.shuffle_seed = options.seed ? *options.seed : random::next_seed();

  Placement placement = place_fit(job, options);
  placement.findings.insert(placement.findings.end(), data.findings.begin(), data.findings.end());
  std::optional<CheckpointFolder> checkpoints;
  if (!options.run_dir.empty()) checkpoints.emplace(handle, options, job, placement);
  model.last_device = placement.device;
  if (data.encoding) model.encoding = data.encoding;
  CallbackRunner runner(handle, objectives, data.validation.has_value(), options.callbacks);
  const auto run = [&](const std::vector<Observer*>& observers) {
    return train_and_record(handle, objectives, data, options, job, placement, observers);
  };
  if (!options.verbose || !is_first_rank()) return run({&runner});

  ProgressBar bar;
  if (options.device.empty() || options.device == "auto") bar.print_line(to_string(placement));
  return run({&runner, &bar});
}

void check_data(const Model& model, const Arrays& x, const Arrays& y) {
  checked_data(model, Objectives(model, model.setup()), x, y, {});
}

History Model::fit(const Arrays& x, const Arrays& y, const FitOptions& options) {
  check_fit_options(options);
  const Objectives objectives(*this, setup());
  ModelData training = checked_data(*this, objectives, x, y, options.sample_weight);
  const std::optional<ModelData> validation = validation_data(*this, objectives, training, options);
  FitData data{laid_out(training)};
  if (validation) data.validation = laid_out(*validation);
  return run_fit(*this, objectives, data, options);
}

}  // namespace surefit
