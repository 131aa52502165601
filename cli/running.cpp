#include "running.h"

#include <filesystem>

#include "core/ranks.h"
#include "core/refusal.h"
#include "io/atomic_file.h"
#include "keras/format/archive.h"
#include "keras/model_ensemble.h"
#include "keras/model_scaling.h"
#include "nn/model.h"
#include "outputs.h"

namespace surefit::cli {

std::vector<std::string> inputs_of(const TrainArguments& arguments) {
  return {arguments.model.path, arguments.model.weights, arguments.data.path, arguments.test,
          arguments.word_vectors};
}

void make_run_folder(const TrainArguments& arguments) {
  std::error_code error;
  if (!arguments.fit.run_dir.empty())
    std::filesystem::create_directories(arguments.fit.run_dir, error);
}

TrainArguments with_checked_out(TrainArguments arguments) {
  if (arguments.out.empty() || !is_first_rank()) return arguments;
  keras::require_extension(arguments.out, ".keras");
  make_run_folder(arguments);
  check_output(arguments.out, {arguments.data.path, arguments.test, arguments.word_vectors});
  return arguments;
}

ModelFile open_model(const std::string& path) {
  ModelFile file(path);
  const ModelImpl& model = ModelImpl::of(file.model());
  const std::size_t inputs = model.input_names().size();
  const std::size_t outputs = model.output_names().size();
  if (inputs > 1 || outputs > 1) {
    fail("{}: expected a model with one input and one output, got {} and {}; run this one from C++",
         path, inputs, outputs);
  }
  return file;
}

Model model_to_run(const ModelFile& file, const ModelArguments& arguments) {
  if (arguments.weights.empty()) return file.model();
  return with_scaling(file.model(), saved_scaling_layers(arguments.weights));
}

void about(const std::string& subject, const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    fail_about(subject, error);
  }
}

void set_given_policy(const Model& model, const ModelArguments& arguments) {
  if (arguments.dtype_policy.empty()) return;
  about("--dtype-policy", [&] { model.set_dtype_policy(arguments.dtype_policy); });
  // Raw numbers need more than 16 bits.
  if (is_ensemble(ModelImpl::of(model)) && arguments.dtype_policy != "float32")
    fail<UsageError>("--dtype-policy: the default model computes in float32; leave the flag out");
  const auto [inputs, labels] = scaling_layers(ModelImpl::of(model));
  if (inputs) inputs->set_dtype_policy("float32");
  if (labels) labels->set_dtype_policy("float32");
}

void load_given_weights(const Model& model, const ModelArguments& arguments) {
  if (arguments.weights.empty()) return;
  model.load_weights(arguments.weights, {.optimizer = false});
  Report::note(fmt::format("Weights: from {}, without any optimizer state", arguments.weights));
}

void check_output(const std::string& path, const std::vector<std::string>& inputs,
                  const char* flag) {
  for (const std::string& input : inputs) {
    if (would_replace(path, input)) {
      fail<UsageError>("{}: {} is an input of this command; give another name", flag, path);
    }
  }
  const AtomicFile trial(path);
}

void note_optimizer(const Optimizer& optimizer) {
  const std::int64_t steps = optimizer.iterations();
  Report::note(fmt::format("Optimizer: {}, learning rate {:g}{}", optimizer.name(),
                           optimizer.learning_rate(),
                           steps > 0 ? fmt::format(", with its state after {} steps", steps) : ""));
}

std::future<Placement> open_named(const std::string& request) {
  if (is_automatic(request)) return {};
  return std::async(std::launch::async, [request] { return place(request); });
}

std::string announce(const Placement& placement, Report& report) {
  std::string device = to_string(placement.device);
  report.set("device", json_string(device));
  Report::note(to_string(placement));
  for (const Finding& finding : placement.findings) report.show(finding);
  return device;
}

std::string describe_logs(const Logs& logs) {
  std::string text = fmt::format("loss {:.4g}", logs.at("loss"));
  for (const auto& [name, value] : logs) {
    if (name != "loss") text += fmt::format(", {} {:.4g}", name, value);
  }
  return text;
}

void report_test(const Logs& logs, Report& report) {
  JsonMembers members;
  for (const auto& [name, value] : logs) members.emplace_back(name, json_number(value));
  report.set("test", json_object(members));
  report.print("Test: " + describe_logs(logs));
}

}  // namespace surefit::cli
