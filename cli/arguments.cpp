// The command line. CLI11 is slow to compile, so no other file includes it.

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <charconv>
#include <cmath>

#include "commands.h"

namespace surefit::cli {
namespace {

template <class Number>
struct Range {
  const char* description;
  bool (*holds)(Number);
};

constexpr Range<std::int64_t> kCount{"a whole number of at least 1",
                                     [](std::int64_t n) { return n >= 1; }};
constexpr Range<std::uint64_t> kSeed{"a whole number from 0 to 2^64 - 1",
                                     [](std::uint64_t) { return true; }};
constexpr Range<double> kFraction{"a fraction of at least 0 and below 1, such as 0.2",
                                  [](double x) { return x >= 0 && x < 1; }};
constexpr Range<double> kRate{"a number of at least 0, such as 0.001",
                              [](double x) { return x >= 0 && std::isfinite(x); }};

// CLI11's own conversion would read 010 as octal and let -1 wrap around.
template <class Number, class Field>
void add_number(CLI::App& command, const std::string& flag, Field& field, Range<Number> range,
                const std::string& help) {
  const auto convert = [&field, flag, range](const std::string& text) {
    Number number{};
    const char* last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data(), last, number);
    if (error != std::errc() || end != last || !range.holds(number)) {
      fail<UsageError>("{}: expected {}, got \"{}\"", flag, range.description, text);
    }
    field = number;
  };
  command.add_option_function<std::string>(flag, convert, help)
      ->type_name(std::is_integral_v<Number> ? "N" : "F");
}

template <class Field>
CLI::Option* add_text(CLI::App& command, const std::string& flag, Field& field,
                      const std::string& placeholder, const std::string& help) {
  const auto store = [&field, flag](const std::string& text) {
    if (text.empty()) fail<UsageError>("{}: expected a value, got an empty one", flag);
    field = text;
  };
  return command.add_option_function<std::string>(flag, store, help)->type_name(placeholder);
}

void add_model(CLI::App& command, std::string& path) {
  add_text(command, "MODEL", path, "", "A .keras file, or Keras's model JSON")->required();
}

void add_model(CLI::App& command, ModelArguments& model) {
  add_model(command, model.path);
  add_text(command, "--weights", model.weights, "FILE",
           "A .weights.h5 or .keras file to take the layers' weights from");
}

void add_loss(CLI::App& command, std::optional<std::string>& loss) {
  add_text(command, "--loss", loss, "NAME",
           "By Keras's name (default: the model file's, or what suits the labels)");
}

void add_device(CLI::App& command, std::string& device) {
  add_text(command, "--device", device, "DEVICE",
           "auto, cpu, gpu or gpu:N (default: SUREFIT_DEVICE, or auto)");
}

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& help) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_flag("--json")->disable_flag_override()->description(
      "Print the result as one JSON object");
  return command;
}

void add_train_options(CLI::App& command, TrainArguments& arguments) {
  add_model(command, arguments.model);
  add_text(command, "--data", arguments.data, "PATH",
           "A folder of IDX or .npy files, or an .npz file")
      ->required();
  add_text(command, "--test", arguments.test, "PATH", "Test data, instead of any in --data");
  add_number(command, "--epochs", arguments.fit.epochs, kCount,
             fmt::format("Passes over the data (default {})", arguments.fit.epochs));
  add_number(command, "--batch-size", arguments.fit.batch_size, kCount,
             fmt::format("Samples in a step (default {})", arguments.fit.batch_size));
  add_number(command, "--validation-split", arguments.fit.validation_split, kFraction,
             "The last fraction of the samples, held out to validate on");
  add_text(command, "--optimizer", arguments.optimizer, "NAME",
           "By Keras's name (default: the model file's, or adam)");
  add_number(command, "--learning-rate", arguments.learning_rate, kRate,
             "Instead of the optimizer's own");
  add_loss(command, arguments.loss);
  add_device(command, arguments.fit.device);
  add_number(command, "--seed", arguments.seed, kSeed, "Repeats a run exactly on one device");
  add_text(command, "--out", arguments.out, "FILE.keras", "Where to save the trained model");
  CLI::Option* folder = add_text(command, "--run-dir", arguments.fit.run_dir, "DIR",
                                 "A folder to keep checkpoints in; Ctrl-C then saves one");
  command.add_flag("--resume", arguments.fit.resume, "Go on from the last checkpoint in --run-dir")
      ->disable_flag_override()
      ->needs(folder);
}

void add_inference_options(CLI::App& command, InferenceArguments& arguments,
                           const std::string& data_help) {
  add_model(command, arguments.model);
  add_text(command, "--data", arguments.data, "PATH", data_help)->required();
  add_number(command, "--batch-size", arguments.options.batch_size, kCount,
             fmt::format("Samples in a step (default {})", arguments.options.batch_size));
  add_device(command, arguments.options.device);
}

// CLI11 reports what is missing before what it did not expect, which is the likelier mistake.
std::string explain(const CLI::App& app, const CLI::ParseError& error) {
  const std::vector<std::string> unexpected = app.remaining(true);
  if (app.get_subcommands().empty()) {
    std::string known;
    for (const CLI::App* command : app.get_subcommands({})) {
      known += (known.empty() ? "" : ", ") + command->get_name();
    }
    return fmt::format("expected a command ({}), got {}", known,
                       unexpected.empty() ? "none" : '"' + unexpected[0] + '"');
  }
  return unexpected.empty() ? error.what() : "unexpected argument \"" + unexpected[0] + '"';
}

}  // namespace

Command parse_arguments(int argc, const char* const* argv) {
  CLI::App app("Surefit trains neural networks on CPUs and NVIDIA GPUs.", "surefit");
  app.set_version_flag("--version", "surefit " SUREFIT_VERSION, "Print the version");
  app.require_subcommand(1);
  app.option_defaults()->take_last();  // So that a script can override its own defaults.
  Command chosen;

  TrainArguments training;
  CLI::App& train_command = add_command(app, "train", "Train a model, and test it");
  add_train_options(train_command, training);
  train_command.callback([&] { chosen = [training](Report& out) { train(training, out); }; });

  InferenceArguments inference;
  CLI::App& evaluate_command = add_command(app, "evaluate", "Measure a trained model on data");
  add_inference_options(evaluate_command, inference,
                        "Data as for train: its test set or, if it has none, its training set");
  add_loss(evaluate_command, inference.loss);
  evaluate_command.callback(
      [&] { chosen = [inference](Report& out) { evaluate(inference, out); }; });

  CLI::App& predict_command = add_command(app, "predict", "Write a trained model's outputs");
  add_inference_options(predict_command, inference,
                        "An .npy or IDX file, or data as for evaluate, with or without labels");
  add_text(predict_command, "--out", inference.out, "FILE", "An .npy or .csv file")->required();
  predict_command.callback([&] { chosen = [inference](Report& out) { predict(inference, out); }; });

  std::string model;
  CLI::App& summary_command = add_command(app, "summary", "Show a model's layers and weights");
  add_model(summary_command, model);
  summary_command.callback([&] { chosen = [model](Report& out) { summary(model, out); }; });

  add_command(app, "devices", "List the devices that can be used").callback([&] {
    chosen = devices;
  });

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return nullptr;
  } catch (const CLI::ParseError& error) {
    throw UsageError(explain(app, error));
  }
  return chosen;
}

}  // namespace surefit::cli
