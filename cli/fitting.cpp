#include "fitting.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>

#include "core/ranks.h"
#include "data/array_set.h"
#include "data/dataset.h"
#include "keras/model_samples.h"
#include "saving.h"
#include "scoring.h"
#include "stopping.h"

namespace surefit::cli {
namespace {

Logs logs_of_epoch(const History& history, std::size_t epoch) {
  Logs logs;
  for (const auto& [name, values] : history.metrics) {
    if (epoch < values.size()) logs[name] = values[epoch];
  }
  return logs;
}

// The median epoch. The first also pays for warming up, so it counts only if it is the only one.
double microseconds_per_step(const History& history) {
  std::vector<double> seconds = history.epoch_seconds;
  if (seconds.size() > 1) seconds.erase(seconds.begin());
  std::sort(seconds.begin(), seconds.end());
  const double median = (seconds[(seconds.size() - 1) / 2] + seconds[seconds.size() / 2]) / 2;
  return median * 1e6 / static_cast<double>(history.steps_per_epoch);
}

std::string history_json(const History& history) {
  JsonMembers series;
  for (const auto& [name, values] : history.metrics) {
    std::vector<std::string> numbers(values.size());
    std::transform(values.begin(), values.end(), numbers.begin(), json_number);
    series.emplace_back(name, json_list(numbers));
  }
  return json_object(series);
}

// A verbose `fit` has printed the findings itself, except for one that stopped it.
void report_history(const History& history, const FitOptions& options, Report& report) {
  report.set("device", json_string(to_string(history.device)));
  for (const Finding& finding : history.findings) {
    if (finding.severity == Severity::Error) continue;
    if (options.verbose) {
      report.keep(finding);
    } else if (std::ranges::count(report.findings(), finding.message, &Finding::message) == 0) {
      report.show(finding);
    }
  }
  report.set("history", history_json(history));
  const Logs last = logs_of_epoch(history, history.epoch_seconds.size() - 1);
  // Profiling slows the steps, and may have cut an epoch short.
  if (options.profile || history.epoch_seconds.empty() || last.empty()) return;
  const double step = microseconds_per_step(history);
  report.set("us_per_step", json_number(step));
  report.print(fmt::format("Epoch {}: {}; {:.1f} us a step", history.epoch_seconds.size(),
                           describe_logs(last), step));
}

/// Keeps the weights of a run that has ended early, if it has changed them.
void save_unfinished(const Model& model, const TrainArguments& arguments,
                     const std::function<bool()>& has_stepped, Report& report) {
  if (arguments.out.empty() || !is_first_rank()) return;
  try {
    if (!has_stepped()) return;
  } catch (const Error&) {
    return;  // The device has failed, and the weights are gone with it.
  }
  if (const auto path = save_copy(model, arguments, "unfinished", report))
    Report::note(
        fmt::format("Saved the weights so far in {}; give it as MODEL to train on", *path));
}

void save_last_good(const Model& model, const TrainArguments& arguments, Report& report) {
  if (!is_first_rank()) return;
  if (arguments.out.empty())
    return Report::note("With --out, the last good weights would be saved");
  if (const auto path = save_copy(model, arguments, "last-good", report))
    Report::note("Saved the last good weights in " + *path);
}

/// Throws unless `fit` ran to its end.
History fit_or_save(const ReadyToTrain& ready, std::size_t number, const FitOptions& options,
                    const TrainArguments& arguments, Report& report) {
  const Stage& stage = ready.stages[number];
  Model model = stage.model.value_or(ready.model);
  const DataSplits data = stage.data.value_or(ready.data);
  const std::int64_t first_step = model.setup().optimizer.iterations();
  // A trial is a whole model, which the one that replaces it is only at its end.
  const Model kept = ready.trial ? ready.trial->model : ready.model;
  const auto save_so_far = [&] {
    save_unfinished(
        kept, arguments,
        [&] { return number > 0 || model.setup().optimizer.iterations() != first_step; }, report);
  };
  History history;
  try {
    history = data.validation ? model.fit(data.train, *data.validation, options)
                              : model.fit(data.train, options);
  } catch (const TrainingError& error) {
    report_history(error.history(), options, report);
    if (error.history().findings.back().id == "non-finite") {
      save_last_good(kept, arguments, report);
    } else {
      save_so_far();
    }
    throw;
  } catch (const std::exception&) {
    save_so_far();
    throw;
  }
  report_history(history, options, report);
  if (!history.interrupted) return history;
  const bool resumes = !options.run_dir.empty();
  if (!resumes) save_so_far();
  const char* fix = resumes ? "repeat the command with --resume"
                            : "with --run-dir, --resume goes on exactly where a run stopped";
  if (history.steps_per_epoch == 0)
    end_as_interrupted(history, "the run was interrupted while the data was read", fix);
  end_as_interrupted(
      history,
      resumes ? fmt::format("training was interrupted, and {} holds a checkpoint", options.run_dir)
              : fmt::format("training was interrupted, so {} was not written", arguments.out),
      fix);
}

/// An optimizer that waits for more batches than the run has would never change a weight.
void check_accumulation(const TrainArguments& arguments, const FitOptions& fit,
                        const DataSplits& data) {
  const double rows =
      static_cast<double>(data.train.size()) * (data.validation ? 1 : 1 - fit.validation_split);
  const double batches =
      std::ceil(rows / static_cast<double>(fit.batch_size)) * static_cast<double>(fit.epochs);
  if (static_cast<double>(arguments.accumulation_steps.value_or(0)) <= batches) return;
  fail<UsageError>(
      "--gradient-accumulation-steps is {}, but the run has only {:.0f} batches, so no weight "
      "would change; give fewer, or more --epochs",
      arguments.accumulation_steps.value(), batches);
}

/// How many samples each class has. Throws unless each sample has one class.
std::vector<double> class_counts(const Dataset& data) {
  constexpr float kMostClasses = 1e6;
  const std::vector<float> labels = labels_of(data);
  const std::int64_t width = std::ssize(labels) / data.size();
  const bool are_amounts = DatasetImpl::of(data).is_of_files() && data.class_names().empty();
  std::vector<double> counts(std::max<std::int64_t>(std::ssize(data.class_names()), width));
  for (auto row = labels.begin(); row != labels.end(); row += width) {
    const bool is_class = width == 1 ? *row >= 0 && *row < kMostClasses && *row == std::floor(*row)
                                     : std::count(row, row + width, 0.0F) == width - 1;
    if (are_amounts || !is_class)
      fail<UsageError>(
          "--class-weight needs one class for each sample, and the labels are not that");
    const auto number = width == 1
                            ? static_cast<std::size_t>(*row)
                            : static_cast<std::size_t>(std::max_element(row, row + width) - row);
    counts.resize(std::max(counts.size(), number + 1));
    ++counts[number];
  }
  return counts;
}

}  // namespace

std::map<std::int64_t, double> class_weights(const TrainArguments& arguments, const Dataset& data) {
  std::map<std::int64_t, double> weights;
  if (arguments.class_weights.empty()) return weights;
  const std::vector<double> counts = class_counts(data);
  if (arguments.class_weights == std::vector<std::string>{"balanced"}) {
    const auto present = static_cast<double>(std::ssize(counts) - std::ranges::count(counts, 0));
    for (std::int64_t i = 0; i < std::ssize(counts); ++i) {
      if (counts[i] > 0) weights[i] = static_cast<double>(data.size()) / (present * counts[i]);
    }
    return weights;
  }
  std::vector<std::string> names = data.class_names();
  while (names.size() < counts.size()) names.push_back(std::to_string(names.size()));
  for (const std::string& given : arguments.class_weights) {
    const std::size_t sign = given.rfind('=');
    const char* last = given.data() + given.size();
    double weight = NAN;
    if (sign == std::string::npos ||
        std::from_chars(given.data() + sign + 1, last, weight).ptr != last ||
        !(weight >= 0 && std::isfinite(weight))) {
      fail<UsageError>(
          "--class-weight: expected balanced alone, or a class and a weight such as {}=5, got "
          "\"{}\"",
          printable(names.back()), given);
    }
    const auto named = std::ranges::find(names, given.substr(0, sign));
    if (named == names.end()) {
      fail<UsageError>("--class-weight: there is no class \"{}\"; the classes are {}",
                       given.substr(0, sign), describe_names(names));
    }
    if (!weights.emplace(named - names.begin(), weight).second)
      fail<UsageError>("--class-weight: the class \"{}\" is given twice", *named);
  }
  return weights;
}

void set_history(const StageResult& result, Report& report) {
  report.set("history", history_json(result.history));
  report.set("best_epoch", std::to_string(result.epoch));
}

StageResult fit_stage(ReadyToTrain& ready, std::size_t number, FitOptions options,
                      const TrainArguments& arguments, Report& report) {
  Stage& stage = ready.stages[number];
  if (!stage.name.empty())
    Report::note(fmt::format("Stage {} of {}: {}", number + 1, ready.stages.size(), stage.name));
  if (number + 1 < ready.stages.size() && !options.run_dir.empty())
    options.run_dir = std::filesystem::path(options.run_dir) / stage.name;
  if (stage.begin) stage.begin(options);
  Model model = stage.model.value_or(ready.model);
  const DataSplits data = stage.data.value_or(ready.data);
  if (data.validation) options.validation_split = 0;
  add_metrics(model, arguments.metrics, data.train);
  check_accumulation(arguments, options, data);

  std::string monitor = stage.monitor;
  std::optional<std::int64_t> patience = stage.patience;
  // The flags are for the stages that decide the result: the last one, or the trials before it.
  const bool decides = !ready.trial && (stage.end || number + 1 == ready.stages.size());
  if (arguments.early_stopping && decides) {
    if (!arguments.monitor.empty()) monitor = arguments.monitor;
    if (arguments.patience) patience = arguments.patience;
    if (!data.validation && options.validation_split == 0)
      fail<UsageError>("stopping early needs validation data; give a --validation-split above 0");
    if (monitor.empty()) monitor = "val_loss";
    if (!patience) patience = kStoppingPatience;
  }
  if (arguments.monitor.empty() && monitor == "val_loss" && data.validation &&
      has_several_amounts(model, data.train)) {
    monitor = kValidationR2;
    options.callbacks.emplace_back(ValidationR2(*data.validation, options.batch_size));
  }
  BestWeights best(monitor, patience);
  if (!monitor.empty() && (data.validation || options.validation_split != 0)) {
    options.callbacks.emplace_back(best);
    options.disabled_checks.emplace_back("overfitting");  // That is already its remedy.
  }

  const History history = fit_or_save(ready, number, options, arguments, report);
  const std::int64_t epochs = std::ssize(history.epoch_seconds);
  const bool stopped = best.best() && patience && epochs - best.best_epoch() > *patience;
  if (!options.profile && !stopped && epochs < options.epochs) {
    fail("{}: holds a run that surefit profile cut short; train in another folder",
         options.run_dir);
  }
  const std::int64_t kept = best.best() ? best.best_epoch() + 1 : epochs;
  StageResult result{history, kept, logs_of_epoch(history, kept - 1)};
  if (const std::optional<double> value = best.best()) {
    set_history(result, report);
    report.print(
        fmt::format("{} epoch {}, whose {} of {:.4g} is the best",
                    stopped && epochs < options.epochs ? "Stopped early, and kept" : "Kept", kept,
                    monitor, *value));
  }
  if (stage.end) stage.end(result, ready);
  return result;
}

void leave_trainable(Model model, const Optimizer& optimizer) {
  TrainingSetup setup = model.setup();
  setup.optimizer = optimizer;
  model.compile(setup);
}

void end_as_interrupted(History history, std::string message, std::string fix) {
  history.findings.push_back({"interrupted", Severity::Error, std::move(message), std::move(fix)});
  throw TrainingError("interrupted", std::move(history));
}

}  // namespace surefit::cli
