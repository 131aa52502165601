// The command line. CLI11 is slow to compile, so no other file includes it.

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <charconv>
#include <cmath>

#include "commands.h"
#include "surefit/memory.h"

namespace surefit::cli {
namespace {

template <class Number>
struct Range {
  const char* description;
  bool (*holds)(Number);
};

constexpr Range<std::int64_t> kCount{"a whole number of at least 1",
                                     [](std::int64_t n) { return n >= 1; }};
constexpr Range<std::int64_t> kLines{"a whole number of at least 0",
                                     [](std::int64_t n) { return n >= 0; }};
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

/// A flag that may be repeated, with one value each time.
CLI::Option* add_list(CLI::App& command, const std::string& flag, std::vector<std::string>& values,
                      const std::string& placeholder, const std::string& help) {
  return command.add_option(flag, values, help)
      ->type_name(placeholder)
      ->allow_extra_args(false)
      ->take_all();
}

void add_model(CLI::App& command, std::string& path, bool required = true) {
  add_text(command, "MODEL", path, "",
           fmt::format("A .keras file, Keras's model JSON, or a Hugging Face folder{}",
                       required ? "" : " (default: a model that suits the data)"))
      ->required(required);
}

void add_model(CLI::App& command, ModelArguments& model, bool required = true) {
  add_model(command, model.path, required);
  add_text(command, "--weights", model.weights, "FILE",
           "A .weights.h5 or .keras file to take the layers' weights from");
  add_text(command, "--dtype-policy", model.dtype_policy, "NAME",
           "float32 or mixed_bfloat16, for every layer (default: the model file's)");
}

void add_loss(CLI::App& command, std::optional<std::string>& loss) {
  add_text(command, "--loss", loss, "NAME",
           "By Keras's name (default: the model file's, or what suits the labels)");
}

void add_checks(CLI::App& command, std::vector<std::string>& disabled) {
  add_list(command, "--no-check", disabled, "ID,...",
           "Checks to switch off, by the ids of their findings, or all")
      ->delimiter(',');
}

void add_metrics(CLI::App& command, std::vector<std::string>& names) {
  add_list(command, "--metrics", names, "NAME,...",
           "More to measure, such as precision, recall, f1, auc or mae")
      ->delimiter(',');
}

void add_device(CLI::App& command, std::string& device) {
  add_text(command, "--device", device, "DEVICE",
           "auto, cpu, gpu, gpu:N or gpu:all (default: SUREFIT_DEVICE, or auto)");
  const auto cap = [](const std::string& text) {
    std::uint32_t mebibytes = 0;
    const char* last = text.data() + text.size();
    if (std::from_chars(text.data(), last, mebibytes).ptr != last || mebibytes == 0)
      fail<UsageError>("--gpu-memory: expected {}, got \"{}\"", kCount.description, text);
    set_gpu_memory_limit(std::int64_t{mebibytes} << 20);
  };
  command.add_option_function<std::string>("--gpu-memory", cap, "The most GPU memory to take")
      ->type_name("MIB");
}

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& help) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_flag("--json")->description("Print the result as one JSON object");
  return command;
}

template <class Field>
void add_choice(CLI::App& command, const std::string& flag, Field& field,
                const std::vector<std::pair<std::string, Field>>& choices,
                const std::string& help) {
  std::string names;
  for (const auto& choice : choices) names += (names.empty() ? "" : "|") + choice.first;
  const auto store = [&field, flag, choices, names](const std::string& text) {
    const auto chosen = std::ranges::find(choices, text, &std::pair<std::string, Field>::first);
    if (chosen == choices.end()) fail<UsageError>("{}: expected {}, got \"{}\"", flag, names, text);
    field = chosen->second;
  };
  command.add_option_function<std::string>(flag, store, help)->type_name(names);
}

ImageOptions image_size(const std::string& text) {
  std::vector<std::int64_t> sizes;
  for (const std::string& part : CLI::detail::split(text, 'x')) {
    const char* last = part.data() + part.size();
    if (std::from_chars(part.data(), last, sizes.emplace_back()).ptr != last) sizes.back() = 0;
  }
  if (sizes.size() < 2 || sizes.size() > 3 || *std::ranges::min_element(sizes) < 1) {
    fail<UsageError>("--image-size: expected a size such as 224x224 or 28x28x1, got \"{}\"", text);
  }
  return {sizes[0], sizes[1], sizes.size() > 2 ? sizes[2] : 0};
}

void add_table_options(CLI::App& command, DataOptions& options) {
  TableOptions& table = options.table;
  command.option_defaults()->group("How a table is written (default: detected)");
  const auto set_delimiter = [&table](const std::string& text) {
    const bool is_tab = text == "tab" || text == "\\t";
    if (!is_tab && text.size() != 1)
      fail<UsageError>("--delimiter: expected one character or tab, got \"{}\"", text);
    table.delimiter = is_tab ? '\t' : text[0];
  };
  command.add_option_function<std::string>("--delimiter", set_delimiter, "One character, or tab")
      ->type_name("C");
  add_choice(command, "--decimal", table.decimal, {{".", '.'}, {",", ','}}, "The decimal mark");
  CLI::Option* header = command.add_flag_callback(
      "--header", [&table] { table.header = true; }, "The first row names the columns");
  command
      .add_flag_callback(
          "--no-header", [&table] { table.header = false; }, "The first row is data")
      ->excludes(header);
  add_number(command, "--skip-lines", table.skip_lines, kLines, "Lines above the table");
  command.add_flag_callback(
      "--no-quotes", [&table] { table.quotes = false; },
      "A quotation mark is a character like any other");
  add_choice(command, "--date-order", table.date_order,
             {{"dmy", DateOrder::DayFirst}, {"mdy", DateOrder::MonthFirst}},
             "Whether 01/02/2024 begins with the day or the month");
  add_text(command, "--sheet", table.sheet, "NAME", "Of a workbook (default: the first)");
  add_text(command, "--charset", options.charset, "NAME", "Of tables and texts, by iconv's name");
}

void add_data_options(CLI::App& command, DataArguments& data) {
  DataOptions& options = data.options;
  const auto add_columns = [&](const char* flag, std::vector<std::string>& names,
                               const char* help) {
    add_list(command, flag, names, "COLUMN", help);
  };
  command.option_defaults()->group("Reading data");
  const auto set_labels = [&options](const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      if (name.empty()) fail<UsageError>("--label: expected a value, got an empty one");
      if (options.label.empty()) options.label = name;
      if (name != options.label && std::ranges::count(options.more_labels, name) == 0)
        options.more_labels.push_back(name);
    }
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--label", set_labels,
          "What to predict; may be repeated (default: label, class, target, or the last)")
      ->type_name("COLUMN")
      ->allow_extra_args(false)
      ->take_all();
  CLI::Option* amounts =
      command.add_flag("--regression", options.regression, "Labels are amounts, and not classes");
  command
      .add_flag("--classification", options.classification, "Labels are classes, and not amounts")
      ->excludes(amounts);
  add_columns("--id", options.id_columns, "Leave a column out, and copy it into the predictions");
  add_columns("--numeric", options.numeric_columns, "Read a column as numbers");
  add_columns("--ignore", options.ignored_columns, "Leave a column out; may be repeated");
  add_columns("--categorical", options.categorical_columns, "Read a column as categories");
  add_columns("--text", options.text_columns, "Read a column as text");
  add_text(command, "--image-column", options.image_column, "COLUMN",
           "The column that names image files (default: detected)");
  command.add_flag("--standardize", options.standardize,
                   "Begin the model with a layer that gives numbers mean 0 and variance 1");
  add_choice(
      command, "--on-bad-sample", options.on_bad_sample,
      {{"auto", OnBadSample::Auto},
       {"fail", OnBadSample::Fail},
       {"skip", OnBadSample::Skip},
       {"fill", OnBadSample::Fill}},
      "For missing values and corrupt files (default auto: fill a table's gaps, or else fail)");
  add_number(command, "--vocabulary-size", data.vocabulary_size, kCount,
             fmt::format("Token ids (default: the model's, or {})", options.text.vocabulary_size));
  add_number(command, "--text-length", data.text_length, kCount,
             fmt::format("The most tokens of a text (default: the model's, or {}; 128 for BERT)",
                         options.text.length));
  command
      .add_option_function<std::string>(
          "--image-size", [&options](const std::string& text) { options.image = image_size(text); },
          "To resize to (default: the model's, or the commonest)")
      ->type_name("HxW[xC]");
  add_table_options(command, options);
  command.option_defaults()->group("Options");
}

void add_stopping_options(CLI::App& command, TrainArguments& arguments) {
  command.add_flag("--early-stopping", arguments.early_stopping,
                   "Stop when validation no longer improves, and keep the best weights");
  add_number(command, "--patience", arguments.patience, kCount,
             fmt::format("Stop early after this many epochs without improvement (default {})",
                         kStoppingPatience));
  add_text(command, "--monitor", arguments.monitor, "NAME",
           "Stop early by this value, such as val_accuracy (default val_loss)");
}

void add_train_options(CLI::App& command, TrainArguments& arguments) {
  add_model(command, arguments.model, false);
  add_text(command, "--data", arguments.data.path, "PATH",
           "Images or texts by class, a table, TFRecords, CIFAR, or arrays")
      ->required();
  add_text(command, "--test", arguments.test, "PATH", "Test data, instead of any in --data");
  add_number(command, "--epochs", arguments.fit.epochs, kCount,
             fmt::format("Passes over the data (default: {} for your own MODEL, {} if it stops "
                         "early, or else chosen)",
                         arguments.fit.epochs, kStoppingEpochs));
  add_number(command, "--batch-size", arguments.fit.batch_size, kCount,
             fmt::format("Samples in a step (default: {}, or chosen with the model)",
                         arguments.fit.batch_size));
  add_number(command, "--validation-split", arguments.fit.validation_split, kFraction,
             "The fraction to validate on: the last of arrays, or else a stratified sample");
  command.add_flag("--random-split", arguments.random_split,
                   "Validate on a random sample, and not on the last or the latest rows");
  add_stopping_options(command, arguments);
  add_list(command, "--class-weight", arguments.class_weights, "balanced|CLASS=F",
           "Weigh all classes alike in the loss, or one by a factor; may be repeated");
  add_metrics(command, arguments.metrics);
  add_text(command, "--optimizer", arguments.optimizer, "NAME",
           "By Keras's name (default: the model file's, or adam)");
  add_number(command, "--learning-rate", arguments.learning_rate, kRate,
             "Instead of the optimizer's own");
  add_number(command, "--gradient-accumulation-steps", arguments.accumulation_steps, kCount,
             "Batches to average the gradients of for each update (default: the optimizer's own)");
  add_loss(command, arguments.loss);
  command.add_flag_callback(
      "--no-label-scaling", [&arguments] { arguments.scales_labels = false; },
      "Add no layer to MODEL that scales its outputs to the labels");
  add_device(command, arguments.fit.device);
  command.add_flag_callback(
      "--no-tf32", [&arguments] { arguments.fit.tf32 = false; },
      "Keep a GPU's float32 matrix products in full precision");
  add_number(command, "--seed", arguments.seed, kSeed, "Repeats a run exactly on one device");
  add_text(command, "--out", arguments.out, "PATH",
           "Where to save the trained model: a .keras file, or a folder for BERT");
  CLI::Option* folder = add_text(command, "--run-dir", arguments.fit.run_dir, "DIR",
                                 "A folder to keep checkpoints and a report in");
  command.add_flag("--resume", arguments.fit.resume, "Go on from the last checkpoint in --run-dir")
      ->needs(folder);
  add_checks(command, arguments.fit.disabled_checks);
  add_text(command, "--word-vectors", arguments.word_vectors, "FILE",
           "word2vec, fastText or GloVe text, for the first Embedding");
  command.add_flag("--relearn", arguments.relearn,
                   "Learn classes, columns and vocabulary anew, instead of the model's");
  command.add_flag(
      "--head-only", arguments.head_only,
      "With an image backbone as MODEL, train only the new head, and do not fine-tune");
  add_data_options(command, arguments.data);
}

void note_given(const CLI::App& command, TrainArguments& arguments) {
  arguments.has_epochs = command.count("--epochs") > 0;
  arguments.data.options.split_by_time = !arguments.random_split;
  arguments.has_batch_size = command.count("--batch-size") > 0;
  arguments.early_stopping |= arguments.patience.has_value() || !arguments.monitor.empty();
  arguments.has_validation_split = command.count("--validation-split") > 0;
}

void add_inference_options(CLI::App& command, InferenceArguments& arguments,
                           const std::string& data_help) {
  add_model(command, arguments.model);
  add_text(command, "--data", arguments.data.path, "PATH", data_help)->required();
  add_number(command, "--batch-size", arguments.options.batch_size, kCount,
             fmt::format("Samples in a step (default {})", arguments.options.batch_size));
  add_device(command, arguments.options.device);
  add_checks(command, arguments.options.disabled_checks);
  add_data_options(command, arguments.data);
}

void add_doctor_options(CLI::App& command, DoctorArguments& to) {
  add_text(command, "--snapshot", to.snapshot, "FILE",
           "Save the facts, without user and host names");
  CLI::Option* from =
      add_text(command, "--from", to.from, "FILE", "Diagnose saved facts, not this machine");
  add_text(command, "--python", to.python, "PATH",
           "The Python to examine (default: the one on PATH)")
      ->excludes(from);
  add_text(command, "--workload", to.workload, "TEXT",
           "The slow job, in words or as its layers' arguments");
  command
      .add_flag("--frameworks", to.frameworks,
                "Also test each installed framework, which imports it")
      ->excludes(from);
  command.add_flag("--no-live", to.no_live, "Leave out the test that computes on each GPU");
}

/// Only one of two values could be obeyed. Flags that collect values take them all.
void refuse_repeats(const CLI::App& command) {
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_multi_option_policy() == CLI::MultiOptionPolicy::TakeAll) continue;
    const CLI::results_t& values = option->results();
    const auto pair = std::ranges::adjacent_find(values, std::not_equal_to());
    if (pair == values.end()) continue;
    fail<UsageError>(R"({} takes one value, but is given as "{}" and as "{}")", option->get_name(),
                     pair[0], pair[1]);
  }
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
  app.option_defaults()->take_last();  // `refuse_repeats` words the error for a second value.
  app.option_defaults()->disable_flag_override();  // A switch takes no value, such as =false.
  Command chosen;

  TrainArguments training;
  CLI::App& train_command = add_command(app, "train", "Train a model, and test it");
  add_train_options(train_command, training);
  train_command.callback([&] {
    note_given(train_command, training);
    chosen = [training](Report& out) { train(training, out); };
  });

  InferenceArguments inference;
  CLI::App& evaluate_command = add_command(app, "evaluate", "Measure a trained model on data");
  add_inference_options(evaluate_command, inference,
                        "Data as for train: its test set or, if it has none, its training set");
  add_loss(evaluate_command, inference.loss);
  add_metrics(evaluate_command, inference.metrics);
  evaluate_command.callback(
      [&] { chosen = [inference](Report& out) { evaluate(inference, out); }; });

  CLI::App& predict_command = add_command(app, "predict", "Write a trained model's outputs");
  add_inference_options(predict_command, inference,
                        "Data as for evaluate, with or without labels; loose files; or one file");
  add_text(predict_command, "--out", inference.out, "FILE", "An .npy or .csv file")->required();
  predict_command.callback([&] { chosen = [inference](Report& out) { predict(inference, out); }; });

  std::string model;
  CLI::App& summary_command = add_command(app, "summary", "Show a model's layers and weights");
  add_model(summary_command, model);
  summary_command.callback([&] { chosen = [model](Report& out) { summary(model, out); }; });

  std::string exported;
  CLI::App& export_command = add_command(app, "export", "Write a trained model as an ONNX file");
  add_model(export_command, model);
  add_text(export_command, "--out", exported, "FILE", "An .onnx file")->required();
  export_command.callback(
      [&] { chosen = [model, exported](Report& out) { export_model(model, exported, out); }; });

  add_command(app, "devices", "List the devices that can be used").callback([&] {
    chosen = devices;
  });

  ProfileArguments profiling;
  profiling.training.fit.epochs = kShortProfileEpochs;
  CLI::App& profile_command =
      add_command(app, "profile", "Train briefly, and show where the time went");
  add_train_options(profile_command, profiling.training);
  add_text(profile_command, "--timeline", profiling.timeline, "FILE",
           "For Perfetto (default: in --run-dir, or surefit-timeline.json)");
  profile_command.callback([&] {
    note_given(profile_command, profiling.training);
    chosen = [profiling](Report& out) { profile(profiling, out); };
  });

  std::string first;
  std::string second;
  CLI::App& compare_command = add_command(app, "compare", "Explain why one of two runs was slower");
  add_text(compare_command, "A", first, "", "A run's folder, or its profile.json")->required();
  add_text(compare_command, "B", second, "", "Another")->required();
  compare_command.callback(
      [&] { chosen = [first, second](Report& out) { compare(first, second, out); }; });

  DoctorArguments doctoring;
  CLI::App& doctor_command = add_command(app, "doctor", "Say why a GPU is missing, wrong or slow");
  add_doctor_options(doctor_command, doctoring);
  doctor_command.callback([&] { chosen = [doctoring](Report& out) { diagnose(doctoring, out); }; });

  // For the help only: `main` hands this command to Python before anything is parsed.
  app.add_subcommand("run", "Run a TensorFlow script on Surefit");

  try {
    app.parse(argc, argv);
    refuse_repeats(*app.get_subcommands().front());
  } catch (const CLI::Success& request) {
    app.exit(request);
    return nullptr;
  } catch (const CLI::ParseError& error) {
    throw UsageError(explain(app, error));
  }
  return chosen;
}

}  // namespace surefit::cli
