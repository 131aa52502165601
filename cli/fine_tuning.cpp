#include "fine_tuning.h"

#include <algorithm>
#include <filesystem>
#include <tuple>

#include "core/ranks.h"
#include "core/shape.h"
#include "data.h"
#include "data/dataset.h"
#include "io/encoding_file.h"
#include "models/bert/hugging_face/config.h"
#include "models/vision/backbone.h"
#include "running.h"

namespace surefit::cli {
namespace {

namespace fs = std::filesystem;

// As in BERT's paper and its reference code.
constexpr std::int64_t kEpochs = 3;
constexpr std::int64_t kTextLength = 128;
constexpr double kLearningRate = 5e-5;
constexpr double kWeightDecay = 0.01;
constexpr std::int64_t kWarmUpParts = 10;

constexpr double kValidationSplit = 0.1;
/// A checkpoint holds the weights up to four times, which for BERT-base is 1.8 GB.
constexpr double kCheckpointSeconds = 300;

/// Whether `path` is `folder`, or lies in it. Neither need exist.
bool lies_in(const std::string& path, const std::string& folder) {
  std::error_code error;
  const fs::path way = fs::relative(fs::path(".") / path, fs::path(".") / folder, error);
  return !path.empty() && !way.empty() && *way.begin() != "..";
}

void refuse_flag(bool given, const char* flag, const char* reason) {
  if (given) fail<UsageError>("{} does not apply to a BERT folder, {}", flag, reason);
}

void refuse_common_flags(const DataArguments& data, const std::optional<std::string>& loss) {
  refuse_flag(loss.has_value(), "--loss", "whose loss follows from the labels");
  refuse_flag(data.vocabulary_size.has_value(), "--vocabulary-size", "which has its vocabulary");
}

void compile_for_labels(Model& model, const Optimizer& optimizer) {
  if (model.class_names().empty()) {
    model.compile({.optimizer = optimizer, .loss = MeanSquaredError()});
  } else {
    model.compile({.optimizer = optimizer,
                   .loss = SparseCategoricalCrossentropy({.from_logits = true}),
                   .metrics = {"accuracy"}});
  }
}

Optimizer make_optimizer(const TrainArguments& arguments, std::int64_t samples) {
  const std::int64_t steps = arguments.fit.epochs * ceil_div(samples, arguments.fit.batch_size);
  const std::int64_t rising = steps / kWarmUpParts;
  const double peak = arguments.learning_rate.value_or(kLearningRate);
  // The falling line, drawn back to step 0, so that the warm-up meets it at the peak.
  const double start = peak * static_cast<double>(steps) / static_cast<double>(steps - rising);
  AdamW optimizer({.learning_rate = schedules::PolynomialDecay({.initial_learning_rate = start,
                                                                .decay_steps = steps,
                                                                .end_learning_rate = 0,
                                                                .warmup_steps = rising}),
                   .weight_decay = kWeightDecay,
                   .epsilon = 1e-8,
                   .global_clipnorm = 1,
                   .gradient_accumulation_steps = arguments.accumulation_steps.value_or(0)});
  optimizer.exclude_from_weight_decay({}, {"bias", "gamma", "beta"});
  Report::note(fmt::format(
      "Optimizer: adamw, weight decay {:g} except on biases and norms, gradients clipped to norm 1",
      kWeightDecay));
  Report::note(
      fmt::format("Schedule: {} epoch{} in batches of {}; the learning rate rises to {:g} in {} "
                  "steps, and falls "
                  "to 0 at step {}",
                  arguments.fit.epochs, arguments.fit.epochs == 1 ? "" : "s",
                  arguments.fit.batch_size, peak, rising, steps));
  return optimizer;
}

SharedEncoding encoding_to_train_by(const BertFolder& folder, const TrainArguments& arguments) {
  if (folder.has_head() || arguments.data.text_length) return folder.encoding();
  auto shorter = std::make_shared<Encoding>(*folder.encoding());
  shorter->text.length = std::min(shorter->text.length, kTextLength);
  return shorter;
}

DataSplits open_texts(const BertFolder& folder, const TrainArguments& arguments, Report& report) {
  if (folder.has_head()) {
    report.show(
        {.id = "encoding-reused",
         .severity = Severity::Info,
         .message = "the folder's head trains on, so the labels must be those that it knows",
         .fix = "for a new head that suits this data, add --relearn"});
  }
  DataSplits data = Dataset::open_splits(arguments.data.path, arguments.data.options,
                                         encoding_to_train_by(folder, arguments), arguments.test);
  for (const Dataset& set : {data.train, data.test.value_or(data.train)}) {
    if (set.encoding() && set.encoding()->word_pieces) continue;
    fail("{}: BERT is trained and tested on texts: a CSV file, or a folder of them for each class",
         DatasetImpl::of(set).name);
  }
  show_findings(data, report);
  return data;
}

// Here and not in `fit`, since the schedule depends on how many samples are left.
void hold_out(DataSplits& data, const TrainArguments& arguments) {
  if (data.validation && !arguments.has_validation_split) return;
  drop_own_validation(data);
  const double fraction =
      arguments.has_validation_split ? arguments.fit.validation_split : kValidationSplit;
  if (fraction > 0) std::tie(data.train, data.validation) = data.train.split(fraction);
}

}  // namespace

bool names_folder(const std::string& model_path) {
  std::error_code error;
  const fs::path extension = fs::path(model_path).extension();
  if (!fs::exists(model_path, error) && !error && extension != ".keras" && extension != ".json")
    fail("{}: there is no such file or folder; a Hugging Face model must be downloaded first",
         model_path);
  return fs::is_directory(model_path, error);
}

BertFolder open_folder(const std::string& path, Report& report, BertFolderOptions options) {
  if (vision::is_vision_folder(path)) {
    fail(
        "{0}: holds a backbone for images, which first needs a head for your classes: surefit "
        "train {0} --data PHOTOS --out model.keras",
        path);
  }
  options.on_finding = [&report](const Finding& finding) { report.show(finding); };
  return BertFolder(path, options);
}

Model open_classifier(const InferenceArguments& arguments, Report& report) {
  refuse_common_flags(arguments.data, arguments.loss);
  const BertFolder folder = open_folder(arguments.model.path, report,
                                        {.max_length = arguments.data.text_length.value_or(0)});
  const SharedEncoding given =
      arguments.model.weights.empty() ? nullptr : read_saved_encoding(arguments.model.weights);
  folder.encoding();  // Says so if there is no tokenizer.
  Model model = given ? folder.classifier(given) : folder.classifier();
  compile_for_labels(model, "sgd");
  return model;
}

TrainArguments for_fine_tuning(TrainArguments arguments) {
  refuse_common_flags(arguments.data, arguments.loss);
  refuse_flag(arguments.optimizer.has_value(), "--optimizer", "which is fine-tuned with AdamW");
  refuse_flag(!arguments.word_vectors.empty(), "--word-vectors", "which has its embeddings");
  if (!arguments.has_epochs) arguments.fit.epochs = kEpochs;
  if (!arguments.fit.run_dir.empty()) arguments.fit.checkpoint_seconds = kCheckpointSeconds;

  const std::string& out = arguments.out;
  if (out.empty() || !is_first_rank()) return arguments;
  if (out.ends_with(".keras"))
    fail<UsageError>("--out: a BERT model is saved as a folder, got \"{}\"", out);
  for (const std::string& input : inputs_of(arguments)) {
    if (lies_in(input, out))
      fail<UsageError>("--out: {} holds an input of this command; give another name", out);
  }
  if (lies_in(arguments.fit.run_dir, out))
    fail<UsageError>("--out: {} is replaced as a whole, so --run-dir must lie outside it", out);
  make_run_folder(arguments);
  hugging_face::check_folder_to_save(out);
  return arguments;
}

ReadyToTrain prepare_fine_tuning(const TrainArguments& arguments, Report& report) {
  const BertFolder folder = open_folder(
      arguments.model.path, report,
      {.max_length = arguments.data.text_length.value_or(0), .new_head = arguments.relearn});
  DataSplits data = open_texts(folder, arguments, report);
  hold_out(data, arguments);
  note_data(data);
  note_encoding(data.train.encoding(), report);
  Model model = folder.classifier(data.train.encoding());
  load_given_weights(model, arguments.model);
  Report::note(fmt::format("Model: {} of {} layers, {} wide, with {} parameters",
                           folder.config().model_type, folder.config().num_hidden_layers,
                           folder.config().hidden_size, model.count_params()));
  compile_for_labels(model, make_optimizer(arguments, data.train.size()));
  if (arguments.out.empty()) Report::note("Without --out, the fine-tuned model is not saved");
  return {model, data};
}

}  // namespace surefit::cli
