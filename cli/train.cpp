#include <chrono>

#include "commands.h"
#include "core/os/signals.h"
#include "core/ranks.h"
#include "data/length_buckets.h"
#include "data/rescaling.h"
#include "early_gpu.h"
#include "fitting.h"
#include "keras/model_dataset.h"
#include "keras/model_guards.h"
#include "keras/model_report.h"
#include "keras/model_samples.h"
#include "nn/model.h"
#include "preparer.h"
#include "running.h"
#include "saving.h"
#include "scoring.h"
#include "surefit/random.h"
#include "train/epoch_runner.h"

namespace surefit::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// Decodes what fits in memory while the GPU is being opened, and so finds a bad test sample before
/// training and not after it.
void decode_ahead(const DataSplits& data, const FitOptions& options) {
  const DatasetImpl& training = DatasetImpl::of(data.train);
  if (streaming_is_forced() || is_bucketed(training)) return;
  if (options.validation_split == 0 && training.hold().count == 0) return;
  if (data.test) DatasetImpl::of(*data.test).hold();
}

/// A test set, unlike other data to evaluate, must not be the training set, so it is judged apart.
Logs test(const Model& model, const Dataset& data, std::int64_t batch_size, Report& report) {
  const InferenceOptions options{
      .batch_size = batch_size,
      .on_finding = [&](const Finding& finding) { report.show(finding); }};
  guard_dataset(ModelImpl::of(model), TrainingMemory::Purpose::Test,
                DatasetImpl::of(scaled_to_match(data, model.encoding())), options);
  Logs logs = model.evaluate(data, {.batch_size = batch_size, .disabled_checks = {"all"}});
  report_test(logs, report);
  return logs;
}

/// `logs` are those of the test set or, without one, of the epoch that the model kept.
Scored to_score(const ReadyToTrain& ready, double validation_split, const Logs& logs) {
  constexpr std::int64_t kMostTrainingSamples = 2048;
  const DataSplits& data = ready.data;
  if (data.test) return {ready.model, "test", *data.test, logs};
  if (ready.trial) return {ready.trial->model, "validation", ready.trial->validation};
  if (!data.validation && validation_split == 0)
    return {ready.model, "training", sample_of(data.train, kMostTrainingSamples)};
  Scored scored{ready.model, "validation",
                data.validation ? *data.validation : data.train.split(validation_split).second};
  const bool is_as_fitted = !ready.finish && !ready.stages.back().end;
  if (is_as_fitted && logs.contains("val_accuracy"))
    scored.logs["accuracy"] = logs.at("val_accuracy");
  return scored;
}

void add_to_page(const std::string& set, Logs tested, const std::optional<Score>& score,
                 ReportScope& page) {
  Logs baseline;
  const std::vector<Score::Label> labels = score.value_or(Score()).labels;
  for (const Score::Label& label : labels) {
    const std::string prefix = labels.size() > 1 ? label.name + " " : "";
    for (const auto& [name, value] : label.model) tested[prefix + name] = value;
    for (const auto& [name, value] : label.baseline) baseline[prefix + name] = value;
  }
  page.add_scores(set, tested, baseline);
}

}  // namespace

void train(const TrainArguments& given, Report& report) {
  const Clock::time_point start = Clock::now();
  const Preparer preparer = preparer_for(given);
  const TrainArguments arguments = preparer.check(given);
  EarlyGpu gpu(arguments);
  if (arguments.seed) random::set_seed(*arguments.seed);
  ReadyToTrain ready = preparer.prepare(arguments, report);
  Model& model = ready.model;
  set_given_policy(model, arguments.model);
  const DataSplits& data = ready.data;
  const std::string& name = arguments.model.path;
  about((name.empty() ? "the default model" : name) + " on " + arguments.data.path,
        [&] { gpu.consider(model, data.train); });
  decode_ahead(data, arguments.fit);
  // A bad test set is better found now than after the last epoch.
  if (data.test) {
    about("the test set in " + (arguments.test.empty() ? arguments.data.path : arguments.test),
          [&] {
            checked_layout(model, Objectives(model, model.setup()), DatasetImpl::of(*data.test));
          });
  }

  FitOptions options = arguments.fit;
  options.device = gpu.request(report);
  // As `fit` would draw it. Once it is stated, a checkpoint can tell another --seed from this one.
  if (arguments.seed) options.seed = random::next_seed();
  options.class_weight = class_weights(arguments, data.train);
  // It lasts until the model is saved, so that no signal ends the process in between.
  std::optional<os::Interruption> interruption;
  if (!options.run_dir.empty() || !arguments.out.empty()) {
    interruption.emplace();
    options.interrupt = &os::Interruption::flag();
  }
  const std::size_t last = ready.stages.size() - 1;
  for (std::size_t stage = 0; stage < last; ++stage)
    fit_stage(ready, stage, options, arguments, report);

  // A stage's own model takes other inputs than the test set has.
  ReportScope page(ready.stages.back().model ? std::nullopt : data.test);
  page.add_setting("Model", name.empty() ? "chosen for the data" : name);
  if (ready.trial) {
    page.add_setting("Validation data",
                     fmt::format("{} samples, held out in a trial before this fit to all samples",
                                 ready.trial->validation.size()));
  }
  if (arguments.seed) page.add_setting("Seed", std::to_string(*arguments.seed));
  const auto complete_page = [&] {
    if (const auto problem = page.add_findings(report.findings())) report.show(*problem);
  };
  try {
    const Logs logs = fit_stage(ready, last, options, arguments, report).logs;
    if (!is_first_rank()) return;
    if (ready.finish) ready.finish();
    save_finished(model, arguments, report);
    if (os::Interruption::flag())
      end_as_interrupted({}, "the run was interrupted after training had finished", "");
    interruption.reset();
    gpu.remember(ModelImpl::of(model).last_device.value_or(Device::cpu()));
    const Logs tested = data.test ? test(model, *data.test, options.batch_size, report) : Logs();
    const Scored scored = to_score(ready, options.validation_split, data.test ? tested : logs);
    const std::optional<Score> score =
        options.profile ? std::nullopt
                        : report_score(scored, arguments.metrics, options.batch_size, report);
    add_to_page(scored.set, tested, score, page);
  } catch (const TrainingError&) {
    complete_page();
    throw;
  } catch (const std::exception& error) {
    complete_page();
    page.add_failure(error.what());
    throw;
  }
  complete_page();
  report.set("seconds", json_number(std::chrono::duration<double>(Clock::now() - start).count()));
}

}  // namespace surefit::cli
