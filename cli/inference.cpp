// `evaluate` and `predict`: the commands that run a trained model.

#include <future>

#include "commands.h"
#include "core/tensor_impl.h"
#include "data/samples.h"
#include "formats/array.h"
#include "objective.h"
#include "running.h"
#include "train/placement.h"

namespace surefit::cli {
namespace {

void require_weights(const ModelFile& file, const ModelArguments& arguments) {
  if (file.has_weights() || !arguments.weights.empty()) return;
  fail("{}: model JSON has no weights; give a .keras file, or add --weights FILE.weights.h5",
       arguments.path);
}

void note_samples(const ChosenSamples& data, Report& report) {
  Report::note(fmt::format("Data: {} from {}", to_string(type_of(data.samples.x)), data.source));
  report.set("samples", std::to_string(data.samples.x.dim(0)));
}

}  // namespace

void evaluate(const InferenceArguments& arguments, Report& report) {
  std::future<Placement> opening = std::async(std::launch::async, place, arguments.options.device);
  const ModelFile file = open_model(arguments.model.path);
  require_weights(file, arguments.model);
  const Objective objective = read_objective(file, arguments.loss);
  const ChosenSamples data = load_test_samples(arguments.data);
  note_samples(data, report);

  Model model = file.model();
  const std::string subject = arguments.model.path + " on " + arguments.data;
  about(subject, [&] { compile_model(model, objective, "sgd", data.samples); });
  load_given_weights(model, arguments.model);
  InferenceOptions options = arguments.options;
  options.device = announce(opening.get(), report);
  about(subject,
        [&] { report_test(model.evaluate(data.samples.x, data.samples.y, options), report); });
}

void predict(const InferenceArguments& arguments, Report& report) {
  const bool csv = arguments.out.ends_with(".csv");
  if (!csv && !arguments.out.ends_with(".npy")) {
    fail<UsageError>("--out: expected a name that ends in .npy or .csv, got \"{}\"", arguments.out);
  }
  check_output(arguments.out, {arguments.data});
  std::future<Placement> opening = std::async(std::launch::async, place, arguments.options.device);
  const ModelFile file = open_model(arguments.model.path);
  require_weights(file, arguments.model);
  const ChosenSamples data = load_inputs(arguments.data);
  note_samples(data, report);

  const Model& model = file.model();
  const std::string subject = arguments.model.path + " on " + arguments.data;
  if (!model.built()) about(subject, [&] { model.build(data.samples.x.shape()); });
  load_given_weights(model, arguments.model);
  InferenceOptions options = arguments.options;
  options.device = announce(opening.get(), report);
  Tensor outputs;
  about(subject, [&] { outputs = model.predict(data.samples.x, options); });

  (csv ? write_csv : write_npy)(arguments.out, outputs);
  report.set("out", json_string(arguments.out));
  report.set("shape", to_string(outputs.shape()));
  report.print(fmt::format("Wrote {} to {}", to_string(type_of(outputs)), arguments.out));
}

}  // namespace surefit::cli
