// The head is first trained alone, on features that the backbone computes once. A head that starts
// from nothing would otherwise send large, meaningless gradients into the backbone.

#include "transfer.h"

#include <algorithm>
#include <cmath>

#include "data.h"
#include "data/dataset.h"
#include "data/layout.h"
#include "fitting.h"
#include "image_training.h"
#include "io/encoding_file.h"
#include "io/zip.h"
#include "keras/model_samples.h"
#include "nn/inspect.h"
#include "nn/model.h"
#include "train/epoch_runner.h"

namespace surefit::cli {
namespace {

using vision::Backbone;
using vision::Targets;
using vision::TransferModel;

constexpr const char* kTransferRun = "transfer learning";
/// A checkpoint holds the weights up to four times, which for ViT-base is 1.4 GB.
constexpr double kBackboneCheckpointSeconds = 300;

ImageRecipe fine_tuning_recipe(const Backbone& backbone, std::int64_t samples) {
  constexpr std::int64_t kSamplesSeen = 3000;
  return {.epochs = std::clamp<std::int64_t>(ceil_div(kSamplesSeen, samples), 3, 10),
          .batch_size = samples < 2000 ? 16 : 32,
          .learning_rate = backbone.fine_tuning_rate,
          .weight_decay = 0.01};
}

ImageRecipe head_recipe(std::int64_t samples, std::int64_t features) {
  constexpr std::int64_t kSamplesSeen = 50'000;
  // Adam moves each weight by about the rate, so a step then changes a score by less than 1.
  const double rate = std::min(0.01, 0.5 / static_cast<double>(features));
  return {.epochs = std::clamp<std::int64_t>(kSamplesSeen / samples, 10, 100),
          .batch_size = 32,
          .learning_rate = rate};
}

InferenceOptions unguarded(const std::string& device, std::int64_t batch_size) {
  return {.batch_size = batch_size, .device = device, .disabled_checks = {"all"}};
}

/// The backbone's features of each image, with its labels.
std::pair<Tensor, Tensor> features_of(const TransferModel& model, const Dataset& data,
                                      const InferenceOptions& options) {
  const DatasetImpl& impl = DatasetImpl::of(data);
  if (!streaming_is_forced()) impl.hold();  // Fine-tuning then decodes no image again.
  const Tensor features = model.features.predict(data, options);
  if (!all(is_finite(features)).item<bool>())
    fail("the backbone gives NaN or infinity for images of {}; its weights are damaged", impl.name);
  Shape shape = impl.types[1].shape;
  shape.insert(shape.begin(), data.size());
  return {features, cast(Tensor::from(labels_of(data), shape), impl.types[1].dtype)};
}

/// With the names of the classes, for the report.
Dataset feature_set(const std::pair<Tensor, Tensor>& arrays, const SharedEncoding& classes) {
  DatasetImpl set = DatasetImpl::of(Dataset::from(arrays.first, arrays.second));
  set.encoding = classes;
  return std::move(set).handle();
}

/// The data with features in place of images. The head is adapted to those of the training set.
DataSplits feature_sets(const TransferModel& model, const DataSplits& data,
                        const InferenceOptions& options) {
  Report::note(fmt::format("Computing the features of {} images",
                           data.train.size() + (data.validation ? data.validation->size() : 0)));
  const auto classes = std::make_shared<Encoding>(Encoding{.classes = data.train.class_names()});
  const std::pair<Tensor, Tensor> training = features_of(model, data.train, options);
  model.adapt(training.first);
  DataSplits sets{feature_set(training, classes)};
  if (data.validation)
    sets.validation = feature_set(features_of(model, *data.validation, options), classes);
  return sets;
}

Stage head_stage(const TransferModel& model, const Targets& targets, const DataSplits& features,
                 const ImageRecipe& recipe, bool is_last) {
  Model head = model.head;
  head.compile(vision::setup_for(targets, recipe.optimizer(features.train.size())));
  const auto begin = [recipe, is_last](FitOptions& options) {
    Report::note("Training: " + recipe.describe());
    recipe.apply_to(options);
    // Features are not the user's columns, and the best epoch is kept however far the last
    // overfits.
    for (const char* check :
         {"unscaled-input", "label-leak", "id-column", "scale-mismatch", "overfitting"})
      options.disabled_checks.emplace_back(check);
    if (is_last) return;
    // Its epochs take milliseconds, and the next stage's guards look at the same data.
    options.verbose = false;
    options.disabled_checks = {"all"};
  };
  return {.name = "head", .begin = begin, .monitor = "val_loss", .model = head, .data = features};
}

/// Small batches give poor statistics, so batch normalization keeps those that it was trained to.
void thaw_all_but_batch_norms(const Model& backbone) {
  backbone.set_trainable(true);
  for (LayerImpl* layer : LayerImpl::of(backbone).all_layers()) {
    if (layer->class_name() == "BatchNormalization") layer->set_trainable(false);
  }
}

/// The model before fine-tuning, to go back to if that does harm.
struct BeforeFineTuning {
  Tensors weights;
  double loss = 0;
  InferenceOptions options;
};

void add_fine_tuning(ReadyToTrain& ready, const TransferModel& model, const DataSplits& features,
                     const ImageRecipe& recipe, Report& report) {
  constexpr std::int64_t kPatience = 3;
  const auto before = std::make_shared<BeforeFineTuning>();
  const auto begin = [=](FitOptions& options) {
    note_augmentation(model);
    Report::note("Training: " + recipe.describe());
    recipe.apply_to(options);
    if (!options.run_dir.empty()) options.checkpoint_seconds = kBackboneCheckpointSeconds;
    if (!features.validation) return;
    before->options = unguarded(options.device, recipe.batch_size);
    before->loss = model.head.evaluate(*features.validation, before->options).at("loss");
    before->weights = model.whole.get_weights();
  };
  ready.stages.push_back(
      {.name = "fine-tuning", .begin = begin, .monitor = "val_loss", .patience = kPatience});
  ready.finish = [=, &report, validation = ready.data.validation, then = ready.finish] {
    bool helps = true;
    if (validation) {
      const double loss = model.whole.evaluate(*validation, before->options).at("loss");
      helps = loss < before->loss;
      if (!helps) model.whole.set_weights(before->weights);
      report.print(fmt::format("Fine-tuning took the validation loss from {:.4g} to {:.4g}{}",
                               before->loss, loss,
                               helps ? "" : ", so the weights from before it are kept"));
    }
    report.set("fine_tuned", helps ? "true" : "false");
    then();
  };
}

ReadyToTrain transfer(const Backbone& backbone, DataSplits data, const TrainArguments& arguments,
                      Report& report) {
  refuse_recipe_flags(arguments, kTransferRun);
  if (arguments.out.empty() && !arguments.fit.profile)
    Report::note("Without --out, the model is not saved");
  settle_images(data, arguments, report);
  const Targets targets = targets_of(data, arguments);
  const TransferModel model = vision::with_new_head(backbone, targets);
  const std::int64_t width = model.features.outputs()[0].shape()[1], samples = data.train.size();
  Report::note(fmt::format(
      "Model: {}, with {} parameters; a new head turns its {} features into {} output{}",
      backbone.description, backbone.network.count_params(), width, targets.width,
      targets.width == 1 ? "" : "s"));
  report.set("model", json_string(backbone.description));
  Report::note("Preprocessing: images are " + describe(backbone.preprocessing));
  if (!arguments.head_only && vision::is_untrained(backbone.network)) {
    report.show({"backbone-untrained", Severity::Warning,
                 arguments.model.path + " was never trained, so all of it is trained from scratch",
                 "for a better model from few images, save the backbone with pretrained weights, "
                 "such as weights=\"imagenet\""});
    backbone.network.set_trainable(true);
    return from_scratch(model, targets, data, arguments);
  }
  for (const Finding& finding : backbone.findings) report.show(finding);

  const ImageRecipe tuning = fine_tuning_recipe(backbone, samples).amended(arguments);
  const ImageRecipe head = head_recipe(samples, width);
  Model whole = model.whole;
  thaw_all_but_batch_norms(backbone.network);
  whole.compile(vision::setup_for(targets, tuning.optimizer(samples)));
  // The stage of the head never shows `whole` the data, and may be the only one.
  ModelImpl::of(whole).encoding = data.train.encoding();
  const DataSplits features =
      feature_sets(model, data, unguarded(arguments.fit.device, tuning.batch_size));
  ReadyToTrain ready{
      whole,
      data,
      {head_stage(model, targets, features, arguments.head_only ? head.amended(arguments) : head,
                  arguments.head_only)},
      // Plain SGD has no state, which would make the file three times as large.
      [whole] { leave_trainable(whole, SGD({.learning_rate = 0.01, .global_clipnorm = 1})); }};
  if (!arguments.head_only) add_fine_tuning(ready, model, features, tuning, report);
  return ready;
}

DataSplits open_for(const Backbone& backbone, const TrainArguments& arguments) {
  const auto [height, width, channels] = backbone.preprocessing.read;
  return open_images(arguments, {height, width, channels}, backbone.preprocessing.rules);
}

bool takes_images(const Model& model) {
  const Shape shape = sample_shape(model).value_or(Shape());
  return shape.size() == 3 && (shape[2] == 1 || shape[2] == 3 || shape[2] == 4);
}

bool suits_labels(const Model& model, const Dataset& data) {
  Shape input = data.input_shape();
  input.insert(input.begin(), kAnySize);
  const Shape output = output_shape(model, input);
  const std::int64_t classes = std::ssize(data.class_names());
  if (output.size() != 2) return false;
  if (classes == 0) return output[1] == DatasetImpl::of(data).types[1].size();
  return output[1] == classes || (classes <= 2 && output[1] == 1);
}

}  // namespace

ReadyToTrain prepare_folder_transfer(const TrainArguments& arguments, Report& report) {
  refuse_recipe_flags(arguments, kTransferRun);
  const Backbone backbone =
      vision::backbone_of_folder(arguments.model.path, arguments.data.options.image);
  return transfer(backbone, open_for(backbone, arguments), arguments, report);
}

std::optional<ReadyToTrain> prepare_file_transfer(const TrainArguments& arguments, Report& report) {
  const std::string& path = arguments.model.path;
  if (!is_zip(path) || !holds_images(arguments.data.path, arguments.data.options))
    return std::nullopt;
  const bool is_asked_for = arguments.head_only;
  if (!is_asked_for && (arguments.loss || !arguments.model.weights.empty() ||
                        (!arguments.relearn && read_saved_encoding(path)))) {
    return std::nullopt;
  }
  const Model model = open_model(path).model();
  if (!takes_images(model)) return std::nullopt;
  const Backbone backbone = vision::backbone_of_model(model, arguments.data.options.image);
  const DataSplits data = open_for(backbone, arguments);
  if (!is_asked_for && (suits_labels(model, data.train) || backbone.network.weights().empty()))
    return std::nullopt;
  return transfer(backbone, data, arguments, report);
}

}  // namespace surefit::cli
