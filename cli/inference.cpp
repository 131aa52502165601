// `evaluate` and `predict`: the commands that run a trained model.

#include <algorithm>
#include <future>

#include "commands.h"
#include "data.h"
#include "data/dataset.h"
#include "fine_tuning.h"
#include "keras/model_workload.h"
#include "nn/model.h"
#include "objective.h"
#include "predictions.h"
#include "running.h"
#include "scoring.h"
#include "train/placement/placement.h"

namespace surefit::cli {
namespace {

/// Nothing if the model is a folder.
std::optional<ModelFile> trained_file(const ModelArguments& arguments) {
  if (names_folder(arguments.path)) return std::nullopt;
  ModelFile file = open_model(arguments.path);
  if (file.has_weights() || !arguments.weights.empty()) return file;
  fail("{}: model JSON has no weights; give a .keras file, or add --weights FILE.weights.h5",
       arguments.path);
}

/// Whether the inputs' numbers depend on the data that the Encoding was learnt from.
bool is_learnt(const ColumnEncoding& column) {
  return !column.values.empty() || column.is_scaled() || column.kind == ColumnEncoding::Kind::Date;
}

Dataset open_data(decltype(open_test_set) open, const InferenceArguments& arguments,
                  const Model& model, const Loss& loss, Report& report) {
  const SharedEncoding saved = saved_encoding(model, arguments.model);
  const Dataset data = open(request_for(arguments.data, model, loss, saved));
  Report::note(
      fmt::format("Data: {} from {}", describe_array(data, 0), DatasetImpl::of(data).name));
  report.set("samples", std::to_string(data.size()));
  note_encoding(saved ? saved : data.encoding(), report);
  if (!saved && data.encoding()) {
    report.show({.id = "encoding-missing",
                 .severity = std::ranges::any_of(data.encoding()->columns, is_learnt)
                                 ? Severity::Warning
                                 : Severity::Info,
                 .message = fmt::format("{} does not say how its training data was read, so "
                                        "classes, columns and vocabulary are taken from {}",
                                        arguments.model.path, arguments.data.path),
                 .fix = "make sure that they are those that the model was trained on"});
  }
  return reported(data, report);
}

Placement place_pass(std::future<Placement>& named, const Model& model, const Dataset& data,
                     const InferenceOptions& options, const std::string& subject) {
  if (named.valid()) return named.get();
  return place("auto", [&] {
    Workload work;
    about(subject, [&] {
      work = workload_of(ModelImpl::of(model), {DatasetImpl::of(data).types[0]}, data.size(),
                         options.batch_size);
    });
    return work;
  });
}

}  // namespace

void evaluate(const InferenceArguments& arguments, Report& report) {
  std::future<Placement> opening = open_named(arguments.options.device);
  const std::optional<ModelFile> file = trained_file(arguments.model);
  const Objective objective =
      file ? for_labels(read_objective(*file, arguments.loss), arguments.data, file->model())
           : Objective();
  Model model = file ? model_to_run(*file, arguments.model) : open_classifier(arguments, report);
  set_given_policy(model, arguments.model);
  const Dataset data = open_data(open_test_set, arguments, model, objective.output.loss, report);
  const std::string subject = arguments.model.path + " on " + arguments.data.path;
  if (file) about(subject, [&] { compile_model(model, objective, "sgd", data); });
  load_given_weights(model, arguments.model);
  add_metrics(model, arguments.metrics, data);
  InferenceOptions options = arguments.options;
  options.on_finding = [&](const Finding& finding) { report.show(finding); };
  options.device = announce(place_pass(opening, model, data, options, subject), report);
  about(subject, [&] {
    const Logs logs = model.evaluate(data, options);
    report_test(logs, report);
    report_score({model, "test", data, logs}, arguments.metrics, options.batch_size, report);
  });
}

void predict(const InferenceArguments& arguments, Report& report) {
  if (!arguments.out.ends_with(".csv") && !arguments.out.ends_with(".npy")) {
    fail<UsageError>("--out: expected a name that ends in .npy or .csv, got \"{}\"", arguments.out);
  }
  if (!arguments.data.options.id_columns.empty() && !arguments.out.ends_with(".csv"))
    fail<UsageError>("--id: a .npy file holds only numbers; give --out a name that ends in .csv");
  check_output(arguments.out, {arguments.data.path, arguments.model.path, arguments.model.weights});
  std::future<Placement> opening = open_named(arguments.options.device);
  const std::optional<ModelFile> file = trained_file(arguments.model);
  const Model model =
      file ? model_to_run(*file, arguments.model) : open_classifier(arguments, report);
  set_given_policy(model, arguments.model);
  const Dataset data = open_data(open_input_set, arguments, model, {}, report);
  const std::string subject = arguments.model.path + " on " + arguments.data.path;
  if (!model.built())
    about(subject, [&] { model.build(stacked({data.input_shape()}, data.size()).shape); });
  load_given_weights(model, arguments.model);
  InferenceOptions options = arguments.options;
  options.on_finding = [&](const Finding& finding) { report.show(finding); };
  options.device = announce(place_pass(opening, model, data, options, subject), report);
  const auto predict_part = [&](const Dataset& part, std::int64_t first) {
    if (first > 0) {
      // The first part has settled the device, and held the samples that the guards judge.
      options.device.clear();
      options.disabled_checks = {"all"};
    }
    Tensor outputs;
    about(subject, [&] { outputs = model.predict(part, options); });
    return outputs;
  };
  const TensorType outputs =
      write_predictions(arguments.out, model, data, options.batch_size, predict_part);
  report.set("out", json_string(arguments.out));
  report.set("shape", to_string(outputs.shape));
  report.print(fmt::format("Wrote {} to {}", to_string(outputs), arguments.out));
}

}  // namespace surefit::cli
