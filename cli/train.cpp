#include <algorithm>
#include <chrono>
#include <future>

#include "commands.h"
#include "core/tensor_impl.h"
#include "formats/model_file.h"
#include "objective.h"
#include "surefit/random.h"
#include "train/model_fit.h"
#include "train/placement.h"

namespace surefit::cli {
namespace {

using Clock = std::chrono::steady_clock;

// What the flags and the file say, a flag winning. The loss may still be open.
struct Choices {
  Optimizer optimizer;
  Loss loss;
  std::optional<std::vector<Metric>> metrics;
  bool loss_from_file;
};

Choices read_choices(const TrainArguments& arguments, const ModelFile& file) {
  const Optimizer optimizer =
      arguments.optimizer ? Optimizer(*arguments.optimizer) : file.optimizer().value_or("adam");
  if (arguments.learning_rate) optimizer.set_learning_rate(*arguments.learning_rate);
  const Loss loss = arguments.loss ? loss_for(file.model(), *arguments.loss) : file.loss();
  return {optimizer, loss, file.metrics(), loss.defined() && !arguments.loss};
}

void compile_model(Model& model, const Choices& choices, const Samples& samples) {
  const Loss loss = choices.loss.defined() ? choices.loss : infer_loss(model, samples);
  const std::vector<Metric> suited = default_metrics(loss);
  std::vector<Metric> metrics = choices.metrics.value_or(suited);
  // The file's "accuracy" was not written for this loss, and would hold logits against 0.5.
  if (!choices.loss_from_file && !suited.empty()) {
    const auto same_name = [&](const Metric& metric) { return metric.name() == suited[0].name(); };
    std::replace_if(metrics.begin(), metrics.end(), same_name, suited[0]);
  }
  model.compile({.optimizer = choices.optimizer, .loss = loss, .metrics = metrics});
  Report::note(
      fmt::format("Loss: {}{}", describe_loss(loss),
                  choices.loss.defined() ? "" : ", to suit the last layer and the labels"));
  Report::note(fmt::format("Optimizer: {}, learning rate {:g}", choices.optimizer.name(),
                           choices.optimizer.learning_rate()));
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

std::string describe_logs(const Logs& logs) {
  std::string text = fmt::format("loss {:.4g}", logs.at("loss"));
  for (const auto& [name, value] : logs) {
    if (name != "loss") text += fmt::format(", {} {:.4g}", name, value);
  }
  return text;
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

void report_test(const Logs& logs, Report& report) {
  JsonMembers members;
  for (const auto& [name, value] : logs) members.emplace_back(name, json_number(value));
  report.set("test", json_object(members));
  report.print("Test: " + describe_logs(logs));
}

// Says which files an error about the model and the data together is about.
void about(const std::string& subject, const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    fail("{}: {}", subject, error.what());
  }
}

}  // namespace

void train(const TrainArguments& arguments, Report& report) {
  const Clock::time_point start = Clock::now();
  // Opening a GPU takes about a second, which reading the files fills.
  std::future<Placement> opening = std::async(std::launch::async, place, arguments.fit.device);
  if (arguments.seed) random::set_seed(*arguments.seed);
  const ModelFile file(arguments.model);
  const Choices choices = read_choices(arguments, file);
  const DataSet data = load_data(arguments.data, arguments.test);
  note_data(data);

  Model model = file.model();
  about(arguments.model + " on " + arguments.data, [&] {
    compile_model(model, choices, data.train);
    check_data(model, data.train.x, data.train.y);
  });
  // A bad test set is better found now than after the last epoch.
  if (data.test) {
    about("the test set in " + (arguments.test.empty() ? arguments.data : arguments.test),
          [&] { check_data(model, data.test->x, data.test->y); });
  }

  const Placement placement = opening.get();
  FitOptions options = arguments.fit;
  options.device = to_string(placement.device);
  report.set("device", json_string(options.device));
  Report::note(fmt::format("Device: {} ({})", options.device, placement.reason));
  for (const Finding& finding : placement.findings) report.show(finding);

  try {
    report_history(model.fit(data.train.x, data.train.y, options), report);
  } catch (const TrainingError& error) {
    report_history(error.history(), report);
    throw;
  }
  if (data.test) {
    report_test(model.evaluate(data.test->x, data.test->y, {.batch_size = options.batch_size}),
                report);
  }
  report.set("seconds", json_number(std::chrono::duration<double>(Clock::now() - start).count()));
}

}  // namespace surefit::cli
