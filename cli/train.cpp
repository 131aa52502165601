#include <algorithm>
#include <chrono>
#include <filesystem>
#include <future>

#include "commands.h"
#include "core/tensor_impl.h"
#include "formats/keras/archive.h"
#include "interruption.h"
#include "nn/optimizer.h"
#include "objective.h"
#include "running.h"
#include "surefit/random.h"
#include "train/model_fit.h"
#include "train/placement.h"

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
  return optimizer;
}

void note_optimizer(const Optimizer& optimizer) {
  const std::int64_t steps = optimizer.iterations();
  Report::note(fmt::format("Optimizer: {}, learning rate {:g}{}", optimizer.name(),
                           optimizer.learning_rate(),
                           steps > 0 ? fmt::format(", with its state after {} steps", steps) : ""));
}

void note_data(const DataSet& data) {
  Report::note(fmt::format("Data: inputs {}, labels {}; {} test samples",
                           to_string(type_of(data.train.x)), to_string(type_of(data.train.y)),
                           data.test ? std::to_string(data.test->x.dim(0)) : "no"));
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
void report_history(const History& history, Report& report) {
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
  if (history.epoch_seconds.empty() || last.empty()) return;
  const double step = microseconds_per_step(history);
  report.set("us_per_step", json_number(step));
  report.print(fmt::format("Epoch {}: {}; {:.1f} us a step", history.epoch_seconds.size(),
                           describe_logs(last), step));
}

void fit(Model& model, const Samples& samples, FitOptions options, Report& report) {
  std::optional<Interruption> interruption;
  if (!options.run_dir.empty()) {
    interruption.emplace();
    options.interrupt = &Interruption::flag();
  }
  History history;
  try {
    history = model.fit(samples.x, samples.y, options);
  } catch (const TrainingError& error) {
    report_history(error.history(), report);
    throw;
  }
  report_history(history, report);
  if (!history.interrupted) return;
  history.findings.push_back(
      {.id = "interrupted",
       .severity = Severity::Error,
       .message =
           fmt::format("training was interrupted, and {} holds a checkpoint", options.run_dir),
       .fix = "repeat the command with --resume"});
  throw TrainingError("interrupted", std::move(history));
}

}  // namespace

void train(const TrainArguments& arguments, Report& report) {
  const Clock::time_point start = Clock::now();
  if (!arguments.out.empty()) {
    keras::require_extension(arguments.out, ".keras");
    // The run's folder may be the one that is to hold the model. `fit` reports a failure.
    std::error_code error;
    if (!arguments.fit.run_dir.empty())
      std::filesystem::create_directories(arguments.fit.run_dir, error);
    check_output(arguments.out, {arguments.data, arguments.test});
  }
  // Opening a GPU takes about a second, which reading the files fills.
  std::future<Placement> opening = std::async(std::launch::async, place, arguments.fit.device);
  if (arguments.seed) random::set_seed(*arguments.seed);
  const ModelFile file = open_model(arguments.model.path);
  const Optimizer optimizer = choose_optimizer(arguments, file);
  const Objective objective = read_objective(file, arguments.loss);
  const DataSet data = load_data(arguments.data, arguments.test);
  note_data(data);

  Model model = file.model();
  about(arguments.model.path + " on " + arguments.data,
        [&] { compile_model(model, objective, optimizer, data.train); });
  note_optimizer(optimizer);
  load_given_weights(model, arguments.model);
  // A bad test set is better found now than after the last epoch.
  if (data.test) {
    about("the test set in " + (arguments.test.empty() ? arguments.data : arguments.test),
          [&] { check_data(model, data.test->x, data.test->y); });
  }

  FitOptions options = arguments.fit;
  options.device = announce(opening.get(), report);
  // As `fit` would draw it. Once it is stated, a checkpoint can tell another --seed from this one.
  if (arguments.seed) options.seed = random::next_seed();
  fit(model, data.train, options, report);
  if (!arguments.out.empty()) {
    model.save(arguments.out);
    report.set("out", json_string(arguments.out));
    report.print("Saved " + arguments.out);
  }
  if (data.test) {
    report_test(model.evaluate(data.test->x, data.test->y, {.batch_size = options.batch_size}),
                report);
  }
  report.set("seconds", json_number(std::chrono::duration<double>(Clock::now() - start).count()));
}

}  // namespace surefit::cli
