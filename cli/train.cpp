#include <algorithm>
#include <chrono>
#include <filesystem>

#include "commands.h"
#include "core/ranks.h"
#include "data.h"
#include "data/length_buckets.h"
#include "early_gpu.h"
#include "fine_tuning.h"
#include "formats/keras/archive.h"
#include "interruption.h"
#include "nn/model.h"
#include "nn/optimizer.h"
#include "objective.h"
#include "running.h"
#include "surefit/random.h"
#include "train/model_dataset.h"
#include "train/placement.h"
#include "train/report/model_report.h"
#include "train/sweep.h"

namespace surefit::cli {
namespace {

using Clock = std::chrono::steady_clock;

Optimizer choose_optimizer(const TrainArguments& arguments, const ModelFile& file) {
  // The file's optimizer state belongs with the file's weights.
  const bool with_state = arguments.model.weights.empty();
  Optimizer optimizer = arguments.optimizer ? Optimizer(*arguments.optimizer)
                                            : file.optimizer(with_state).value_or("adam");
  if (arguments.learning_rate) {
    OptimizerImpl::of(optimizer).drop_schedule();
    optimizer.set_learning_rate(*arguments.learning_rate);
  }
  if (arguments.accumulation_steps)
    OptimizerImpl::of(optimizer).set_accumulation_steps(*arguments.accumulation_steps);
  return optimizer;
}

void note_optimizer(const Optimizer& optimizer) {
  const std::int64_t steps = optimizer.iterations();
  Report::note(fmt::format("Optimizer: {}, learning rate {:g}{}", optimizer.name(),
                           optimizer.learning_rate(),
                           steps > 0 ? fmt::format(", with its state after {} steps", steps) : ""));
}

/// Decodes what fits in memory while the GPU is being opened, and so finds a bad test sample before
/// training and not after it.
void decode_ahead(const DataSplits& data, const FitOptions& options) {
  const DatasetImpl& training = DatasetImpl::of(data.train);
  if (streaming_is_forced() || is_bucketed(training)) return;
  if (options.validation_split == 0 && training.hold().empty()) return;
  if (data.test) DatasetImpl::of(*data.test).hold();
}

// The median epoch. The first also pays for warming up, so it counts only if it is the only one.
double microseconds_per_step(const History& history) {
  std::vector<double> seconds = history.epoch_seconds;
  if (seconds.size() > 1) seconds.erase(seconds.begin());
  std::sort(seconds.begin(), seconds.end());
  const double median = (seconds[(seconds.size() - 1) / 2] + seconds[seconds.size() / 2]) / 2;
  return median * 1e6 / static_cast<double>(history.steps_per_epoch);
}

// `fit` has printed the findings itself, except for one that stopped it.
void report_history(const History& history, const FitOptions& options, Report& report) {
  report.set("device", json_string(to_string(history.device)));
  for (const Finding& finding : history.findings) {
    if (finding.severity != Severity::Error) report.keep(finding);
  }
  JsonMembers series;
  Logs last;
  for (const auto& [name, values] : history.metrics) {
    std::vector<std::string> numbers(values.size());
    std::transform(values.begin(), values.end(), numbers.begin(), json_number);
    series.emplace_back(name, json_list(numbers));
    if (!values.empty()) last[name] = values.back();
  }
  report.set("history", json_object(series));
  // Profiling slows the steps, and may have cut an epoch short.
  if (options.profile || history.epoch_seconds.empty() || last.empty()) return;
  const double step = microseconds_per_step(history);
  report.set("us_per_step", json_number(step));
  report.print(fmt::format("Epoch {}: {}; {:.1f} us a step", history.epoch_seconds.size(),
                           describe_logs(last), step));
}

void save(const Model& model, const std::string& path) {
  path.ends_with(".keras") ? model.save(path) : save_bert(model, path);
}

/// Saves a model whose run diverged beside `out`, under a name that replaces nothing.
void save_last_good(const Model& model, const std::string& out, Report& report) {
  if (out.empty()) return Report::note("With --out, the last good weights would be saved");
  const std::string extension = out.ends_with(".keras") ? ".keras" : "";
  const std::string stem = out.substr(0, out.find_last_not_of('/') + 1 - extension.size());
  std::filesystem::path path = stem + ".last-good" + extension;
  try {
    for (int i = 2; std::filesystem::exists(path); ++i)
      path = fmt::format("{}.last-good-{}{}", stem, i, extension);
    save(model, path);
  } catch (const std::exception& error) {
    return Report::note(fmt::format("The last good weights were not saved: {}", error.what()));
  }
  report.set("last_good", json_string(path.string()));
  Report::note("Saved the last good weights in " + path.string());
}

void fit(Model& model, const DataSplits& data, FitOptions options, const std::string& out,
         Report& report) {
  std::optional<Interruption> interruption;
  if (!options.run_dir.empty()) {
    interruption.emplace();
    options.interrupt = &Interruption::flag();
  }
  const ReportedTestSet reported(data.test);
  History history;
  try {
    history = data.validation ? model.fit(data.train, *data.validation, options)
                              : model.fit(data.train, options);
  } catch (const TrainingError& error) {
    report_history(error.history(), options, report);
    if (error.history().findings.back().id == "non-finite" && is_first_rank())
      save_last_good(model, out, report);
    throw;
  }
  report_history(history, options, report);
  if (!history.interrupted) return;
  history.findings.push_back(
      {.id = "interrupted",
       .severity = Severity::Error,
       .message = history.steps_per_epoch == 0
                      ? "the run was interrupted while the data was read"
                      : fmt::format("training was interrupted, and {} holds a checkpoint",
                                    options.run_dir),
       .fix = "repeat the command with --resume"});
  throw TrainingError("interrupted", std::move(history));
}

TrainArguments checked(const TrainArguments& arguments) {
  if (arguments.out.empty() || !is_first_rank()) return arguments;
  keras::require_extension(arguments.out, ".keras");
  make_run_folder(arguments);
  check_output(arguments.out, {arguments.data.path, arguments.test});
  return arguments;
}

ReadyToTrain prepare(const TrainArguments& arguments, Report& report) {
  const ModelFile file = open_model(arguments.model.path);
  const Optimizer optimizer = choose_optimizer(arguments, file);
  Model model = file.model();
  const Objective objective =
      for_labels(read_objective(file, arguments.loss), arguments.data, model);
  DataSplits data = open_for_training(arguments, model, objective.output.loss, report);
  if (arguments.fit.validation_split != 0) drop_own_validation(data);
  note_data(data);
  note_encoding(data.train.encoding(), report);

  about(arguments.model.path + " on " + arguments.data.path,
        [&] { compile_model(model, objective, optimizer, data.train); });
  note_optimizer(optimizer);
  load_given_weights(model, arguments.model);
  if (arguments.relearn) ModelImpl::of(model).encoding = nullptr;
  if (!arguments.word_vectors.empty()) load_word_vectors(arguments.word_vectors, model, data.train);
  return {model, data};
}

}  // namespace

void train(const TrainArguments& given, Report& report) {
  const Clock::time_point start = Clock::now();
  const bool fine_tunes = names_folder(given.model.path);
  const TrainArguments arguments = fine_tunes ? for_fine_tuning(given) : checked(given);
  EarlyGpu gpu(arguments);
  if (arguments.seed) random::set_seed(*arguments.seed);
  ReadyToTrain ready = (fine_tunes ? prepare_fine_tuning : prepare)(arguments, report);
  Model& model = ready.model;
  set_given_policy(model, arguments.model);
  const DataSplits& data = ready.data;
  about(arguments.model.path + " on " + arguments.data.path,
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
  if (data.validation) options.validation_split = 0;
  BestEpoch best(model);
  if (fine_tunes && data.validation) options.callbacks.emplace_back(best);
  fit(model, data, options, arguments.out, report);
  if (!is_first_rank()) return;
  best.report_to(report);
  gpu.remember(ModelImpl::of(model).last_device.value_or(Device::cpu()));
  if (!arguments.out.empty()) {
    save(model, arguments.out);
    report.set("out", json_string(arguments.out));
    report.print("Saved " + arguments.out);
  }
  if (data.test) {
    report_test(model.evaluate(*data.test, {.batch_size = options.batch_size}), report);
  }
  report.set("seconds", json_number(std::chrono::duration<double>(Clock::now() - start).count()));
}

}  // namespace surefit::cli
