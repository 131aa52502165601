#include "image_training.h"

#include <algorithm>

#include "data.h"
#include "data/rescaling.h"
#include "fitting.h"
#include "io/stream.h"
#include "keras/model_samples.h"
#include "scoring.h"

namespace surefit::cli {
namespace {

using vision::Targets;

Dataset resized_by(const Dataset& data, const SharedEncoding& encoding) {
  return rescaled(DatasetImpl::of(data), encoding).handle();
}

Targets amounts_of(const Dataset& data) {
  const std::vector<float> labels = labels_of(data);
  Targets targets{Targets::Kind::Amounts, std::ssize(labels) / data.size()};
  const Tensor table = cast(Tensor::from(labels, {data.size(), targets.width}), DType::Float64);
  targets.mean = mean(table, 0).to_vector<double>();
  targets.variance = variance(table, 0).to_vector<double>();
  std::ranges::replace(targets.variance, 0.0, 1.0);
  return targets;
}

/// Of arrays, whose labels are the numbers of their classes.
std::int64_t count_numbered_classes(const DataSplits& data) {
  float last = 1;
  for (const auto& set : {std::optional(data.train), data.validation, data.test}) {
    if (set) last = std::max(last, std::ranges::max(labels_of(*set)));
  }
  return static_cast<std::int64_t>(last) + 1;
}

}  // namespace

void refuse_recipe_flags(const TrainArguments& arguments, const char* run) {
  const auto refuse = [&](bool given, const char* flag, const char* reason) {
    if (given) fail<UsageError>("{} does not apply to {}, {}", flag, run, reason);
  };
  refuse(arguments.loss.has_value(), "--loss", "whose loss follows from the labels");
  refuse(arguments.optimizer.has_value(), "--optimizer", "which trains with AdamW");
  refuse(!arguments.word_vectors.empty(), "--word-vectors", "which reads no words");
  refuse(!arguments.model.weights.empty(), "--weights",
         "whose layers are new; to train a saved model on, give it as MODEL");
}

DataSplits open_images(const TrainArguments& arguments, const ImageOptions& shape,
                       const PixelRules& rules) {
  const DataArguments& given = arguments.data;
  OpenRequest request{given.path,
                      given.options,
                      {given.options, std::nullopt, given.vocabulary_size, given.text_length}};
  request.options.image = shape;
  DataSplits data = open_all_sets(request, arguments.test);
  if (!data.train.encoding() || !data.train.encoding()->has(ColumnEncoding::Kind::Image)) {
    fail(
        "{}: a backbone is trained on images: a folder of them for each class, or a table that "
        "lists their files",
        given.path);
  }
  const auto encoding = std::make_shared<Encoding>(*data.train.encoding());
  encoding->pixels.crop_to_aspect_ratio = rules.crop_to_aspect_ratio;
  encoding->pixels.bicubic = rules.bicubic;
  data.train = resized_by(data.train, encoding);
  if (data.validation) data.validation = resized_by(*data.validation, encoding);
  if (data.test) data.test = resized_by(*data.test, encoding);
  return data;
}

void settle_images(DataSplits& data, const TrainArguments& arguments, Report& report) {
  constexpr std::int64_t kManyImages = 5000;
  if (const std::vector<std::string> classes = data.train.class_names(); classes.size() == 1) {
    fail(
        "{}: all images are of the class \"{}\"; a model needs two classes or more, so give the "
        "folder that holds a folder for each",
        arguments.data.path, printable(classes[0]));
  }
  show_findings(data, report);
  hold_out_validation(data, arguments, data.train.size() < kManyImages ? 0.2 : 0.1);
  note_data(data);
  note_encoding(data.train.encoding(), report);
}

Targets targets_of(const DataSplits& data, const TrainArguments& arguments) {
  const DatasetImpl& train = DatasetImpl::of(data.train);
  std::int64_t classes = std::ssize(data.train.class_names());
  if (!train.is_of_files() && !arguments.data.options.regression)
    classes = count_numbered_classes(data);
  if (classes == 2 && needs_one_output(arguments.metrics)) return {Targets::Kind::Flags, 1};
  if (classes > 0) return {Targets::Kind::Classes, classes};
  if (train.encoding && train.encoding->labels_are_flags)
    return {Targets::Kind::Flags, train.types[1].size()};
  return amounts_of(data.train);
}

ImageRecipe ImageRecipe::amended(const TrainArguments& arguments) const {
  return {arguments.has_epochs || arguments.fit.profile ? arguments.fit.epochs : epochs,
          arguments.has_batch_size ? arguments.fit.batch_size : batch_size,
          arguments.learning_rate.value_or(learning_rate), weight_decay,
          arguments.accumulation_steps.value_or(0)};
}

std::int64_t ImageRecipe::steps(std::int64_t samples) const {
  return epochs * ceil_div(samples, batch_size);
}

Optimizer ImageRecipe::optimizer(std::int64_t samples) const {
  const std::int64_t all = steps(samples), rising = all / 10;
  // A first rate of 0 would waste the only step of a short run.
  const double first = learning_rate / static_cast<double>(rising + 1);
  AdamW adamw({.learning_rate = schedules::CosineDecay({.initial_learning_rate = first,
                                                        .decay_steps = all - rising,
                                                        .warmup_target = learning_rate,
                                                        .warmup_steps = rising}),
               .weight_decay = weight_decay,
               .global_clipnorm = 1,
               .gradient_accumulation_steps = accumulation_steps});
  adamw.exclude_from_weight_decay({}, {"bias", "gamma", "beta", "embeddings"});
  return adamw;
}

void ImageRecipe::apply_to(FitOptions& options) const {
  options.epochs = epochs;
  options.batch_size = batch_size;
}

std::string ImageRecipe::describe() const {
  return fmt::format(
      "up to {} epoch{} in batches of {}; AdamW, whose learning rate rises to {:.3g} and falls to "
      "0",
      epochs, epochs == 1 ? "" : "s", batch_size, learning_rate);
}

ImageRecipe scratch_recipe(std::int64_t samples, const TrainArguments& arguments) {
  constexpr std::int64_t kSamplesSeen = 500'000;
  const ImageRecipe recipe{.epochs = std::clamp<std::int64_t>(kSamplesSeen / samples, 10, 60),
                           .batch_size = samples < 1000     ? 16
                                         : samples < 10'000 ? 32
                                                            : 64,
                           .learning_rate = 3e-3,
                           .weight_decay = 0.05};
  return recipe.amended(arguments);
}

ReadyToTrain from_scratch(const vision::ImageModel& model, const Targets& targets,
                          const DataSplits& data, const TrainArguments& arguments) {
  constexpr std::int64_t kLeastPatience = 10;
  constexpr double kLaterRate = 1e-4;
  const std::int64_t samples = data.train.size();
  const ImageRecipe recipe = scratch_recipe(samples, arguments);
  Model whole = model.whole;
  whole.compile(vision::setup_for(targets, recipe.optimizer(samples)));
  note_augmentation(model);
  Report::note("Training: " + recipe.describe());
  // Most of the gain comes late, as the rate falls, so only a long standstill ends the run.
  const Stage stage{.begin = [recipe](FitOptions& options) { recipe.apply_to(options); },
                    .monitor = targets.kind == Targets::Kind::Classes ? "val_accuracy" : "val_loss",
                    .patience = std::max(kLeastPatience, recipe.epochs / 2)};
  return {whole, data, {stage}, [whole] {
            leave_trainable(whole, Adam({.learning_rate = kLaterRate}));
          }};
}

void note_augmentation(const vision::ImageModel& model) {
  if (model.augmentation.empty()) return Report::note("Augmentation: the model's own");
  Report::note("Augmentation: in training, each image is " + model.augmentation);
}

}  // namespace surefit::cli
