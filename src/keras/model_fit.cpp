// Model's fit, which turns a model into step functions for the loop. The loop itself knows nothing
// of layers.

#include "keras/model_fit.h"

#include "core/ranks.h"
#include "core/refusal.h"
#include "diagnostics/diagnostics.h"
#include "keras/callback_runner.h"
#include "keras/checkpoint_folder.h"
#include "keras/model_findings.h"
#include "keras/model_guards.h"
#include "keras/model_report.h"
#include "keras/model_step_functions.h"
#include "nn/model.h"
#include "surefit/random.h"
#include "train/loop.h"
#include "train/placement/workload.h"
#include "train/progress_bar.h"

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

/// However a fit ends, the weights that it leaves are not ones that the program has assigned.
class WeightSettler {
 public:
  explicit WeightSettler(ModelImpl& model) : model_(model) {}
  ~WeightSettler() { model_.settle_weights(); }
  WeightSettler(const WeightSettler&) = delete;
  WeightSettler& operator=(const WeightSettler&) = delete;

 private:
  ModelImpl& model_;
};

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
    const ValidationData& given = options.validation_data.value();
    return checked_data(model, objectives, given.x, given.y, given.sample_weight);
  } catch (const InputError& error) {
    fail_about("validation_data", error);
  }
}

LaidOut laid_out(const ModelData& data) {
  return {{.step_function = {}, .rows = data.rows}, data.layout};
}

void check_fit_options(const FitOptions& options) {
  if (options.resume && options.run_dir.empty()) fail("resume needs a run_dir to resume from");
}

History run_fit(Model& handle, const Objectives& objectives, const FitData& data,
                const FitOptions& options) {
  ModelImpl& model = ModelImpl::of(handle);
  ModelStepFunctions step_functions(handle, data, options.class_weight);

  TrainingJob job{.training = data.training.phase,
                  .epochs = options.epochs,
                  .batch_size = options.batch_size,
                  .tf32 = options.tf32,
                  .initial_epoch = options.initial_epoch,
                  .checks = Checks(options.disabled_checks),
                  .checkpoint_seconds = options.checkpoint_seconds,
                  .interrupt = options.interrupt};
  job.training.step_function = step_functions.training();
  job.stored_elsewhere = [&handle] {
    Variables stored = handle.setup().optimizer.variables();
    for (const Variable& weight : handle.weights()) stored.push_back(weight);
    return stored;
  };
  GuardContext context = guard_context(model);
  context.encoding = data.encoding;
  add_diagnostics(job, std::move(context), {.enabled = options.profile, .folder = options.run_dir});
  if (data.validation) {
    job.validation = data.validation->phase;
    job.validation->step_function = step_functions.validation();
  }
  if (options.shuffle) job.shuffle_seed = options.seed ? *options.seed : random::next_seed();

  Placement placement = place_fit(job, options);
  placement.findings.insert(placement.findings.end(), data.findings.begin(), data.findings.end());
  for (const Finding& finding : ignored_options(options, objectives, data.training))
    placement.findings.push_back(finding);
  std::optional<CheckpointFolder> checkpoints;
  if (!options.run_dir.empty())
    checkpoints.emplace(handle, options, data.checksums, job, placement);
  if (const auto frozen = frozen_random_layers(model); frozen && job.checks.on(frozen->id))
    placement.findings.push_back(*frozen);
  const WeightSettler settler(model);
  model.last_device = placement.device;
  if (data.encoding) model.encoding = data.encoding;
  // What callbacks do to the model as training begins, they did before the checkpoint too.
  const auto restore = [&] {
    if (checkpoints) checkpoints->restore_model();
  };
  CallbackRunner runner(
      handle, data.validation.has_value(), options.callbacks,
      {.train_begun = restore, .before_steps = [&] { step_functions.refresh(); }});
  const auto run = [&](const std::vector<Hook*>& hooks) {
    return train_and_record(handle, data, options, job, placement, hooks);
  };
  if (!options.verbose || !is_first_rank()) return run({&runner});

  ProgressBar bar;
  if (options.device.empty() || options.device == "auto") bar.print_line(to_string(placement));
  return run({&runner, &bar});
}

void check_data(const Model& model, const Arrays& x, const Arrays& y) {
  checked_data(model, Objectives(model, model.setup()), x, y, {});
}

History fit_arrays(Model& model, const Arrays& x, const Arrays& y, const FitOptions& options,
                   std::vector<Finding> findings) {
  check_fit_options(options);
  const Objectives objectives(model, model.setup());
  ModelData training = checked_data(model, objectives, x, y, options.sample_weight);
  const std::optional<ModelData> validation = validation_data(model, objectives, training, options);
  FitData data{.training = laid_out(training), .findings = std::move(findings)};
  if (validation) data.validation = laid_out(*validation);
  return run_fit(model, objectives, data, options);
}

History Model::fit(const Arrays& x, const Arrays& y, const FitOptions& options) {
  const auto locked = ModelImpl::of(*this).lock(ModelLock::Use::Fit);
  return fit_arrays(*this, x, y, options, {});
}

}  // namespace surefit
