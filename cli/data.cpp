#include "data.h"

#include <algorithm>
#include <tuple>

#include "data/array_set.h"
#include "data/dataset.h"
#include "data/rescaling.h"
#include "io/encoding_file.h"
#include "keras/checkpoint_folder.h"
#include "keras/model_ensemble.h"
#include "keras/model_samples.h"
#include "keras/model_scaling.h"
#include "nn/inspect.h"
#include "nn/model.h"
#include "running.h"
#include "surefit/text.h"

namespace surefit::cli {
namespace {

using Kind = ColumnEncoding::Kind;

std::int64_t count_of(const Encoding& encoding, Kind kind) {
  return std::ranges::count(encoding.columns, kind, &ColumnEncoding::kind);
}

/// The `input_dim` of the first layer, if that is an Embedding.
std::optional<std::int64_t> ids_taken(const Model& model) {
  if (is_ensemble(ModelImpl::of(model))) return std::nullopt;  // Its Embeddings are for categories.
  for (LayerImpl* layer : LayerImpl::of(model).all_layers()) {
    if (dynamic_cast<ModelImpl*>(layer) != nullptr || layer->class_name() == "InputLayer") continue;
    if (layer->class_name() != "Embedding") break;
    return std::get<std::int64_t>(layer->describe().config.at("input_dim"));
  }
  return std::nullopt;
}

/// The size of the model's input, if that is a vector of a known size.
std::optional<std::int64_t> width_taken(const Model& model) {
  const Shape shape = sample_shape(model).value_or(Shape());
  return shape.size() == 1 && shape[0] > 0 ? std::optional(shape[0]) : std::nullopt;
}

ImageOptions image_taken(const Model& model) {
  Shape shape = sample_shape(model).value_or(Shape());
  if (shape.size() == 2) shape.push_back(1);
  if (shape.size() != 3 || (shape[2] != 1 && shape[2] != 3 && shape[2] != 4)) return {};
  if (shape[0] == kAnySize || shape[1] == kAnySize) return {.channels = shape[2]};
  return {shape[0], shape[1], shape[2]};
}

bool is_for_classes(const Model& model, const Loss& loss) {
  if (loss.defined()) return loss.name().ends_with("categorical_crossentropy");
  if (output_activation(model).ends_with("softmax")) return true;
  // Without an activation, several outputs for one label can only be the logits of classes.
  const std::vector<LayerImpl*> layers = LayerImpl::of(model).all_layers();
  const auto last =
      std::ranges::find(layers.rbegin(), layers.rend(), "Dense", &LayerImpl::class_name);
  return last != layers.rend() &&
         std::get<std::int64_t>((*last)->describe().config.at("units")) > 1;
}

/// The vocabulary that fills the model's input, if text shares that with other columns.
std::optional<std::int64_t> vocabulary_that_fits(const Model& model, const Dataset& data) {
  const SharedEncoding& learnt = data.encoding();
  const std::optional<std::int64_t> width = width_taken(model);
  if (!learnt || !width || learnt->text.form != TextForm::MultiHot) return std::nullopt;
  const std::int64_t texts = count_of(*learnt, Kind::Text);
  const std::int64_t excess = element_count(data.input_shape()) - *width;
  if (texts == 0 || excess == 0 || excess % texts != 0) return std::nullopt;
  const std::int64_t size = learnt->text.vocabulary_size - excess / texts;
  return size > 2 ? std::optional(size) : std::nullopt;
}

/// Whether the inputs that mark missing values make a sample too wide for the model's Input.
bool has_no_room_for_gaps(const Model& model, const Dataset& data) {
  const SharedEncoding& learnt = data.encoding();
  const std::optional<std::int64_t> width = width_taken(model);
  return learnt && width && !learnt->has(Kind::Text) &&
         *width < element_count(data.input_shape()) &&
         std::ranges::any_of(learnt->columns, &ColumnEncoding::marks_gaps);
}

bool scales_its_inputs(const Model& model) {
  const std::vector<Layer> layers = model.layers();
  return scaling_layers(ModelImpl::of(model)).inputs || is_ensemble(ModelImpl::of(model)) ||
         (!layers.empty() && LayerImpl::of(layers[0]).class_name() == "Normalization");
}

DataOptions data_options(const DataArguments& arguments, const Model& model, const Loss& loss) {
  DataOptions options = arguments.options;
  options.regression = options.regression || is_for_amounts(loss);
  options.classification =
      options.classification ||
      (!options.regression && options.more_labels.empty() && is_for_classes(model, loss));
  TextOptions& text = options.text;
  const std::optional<std::int64_t> width = width_taken(model);
  if (const auto ids = ids_taken(model)) {
    text = {TextForm::Ids, *ids, width.value_or(text.length)};
    if (arguments.vocabulary_size > *ids) {
      fail("--vocabulary-size is {}, but the model's Embedding has an input_dim of only {}",
           arguments.vocabulary_size.value(), *ids);
    }
  } else if (width > 2) {
    text.vocabulary_size = width.value();
  }
  text.vocabulary_size = arguments.vocabulary_size.value_or(text.vocabulary_size);
  text.length = arguments.text_length.value_or(text.length);
  if (text.form == TextForm::Ids && width && text.length != *width) {
    fail(
        "--text-length is {}, but the model's Input takes {} ids; leave it out, or change the "
        "model",
        text.length, *width);
  }
  const ImageOptions taken = image_taken(model);
  if (options.image.height != 0 && taken.height != 0 &&
      (options.image.height != taken.height || options.image.width != taken.width)) {
    fail(
        "--image-size is {}x{}, but the model's Input takes {}x{}; leave it out, or change the "
        "model",
        options.image.height, options.image.width, taken.height, taken.width);
  }
  if (options.image.height == 0) options.image = taken;
  if (options.image.channels == 0) options.image.channels = taken.channels;
  return options;
}

/// Whether the run that is to be resumed began with other words, as one does that learnt them from
/// the validation samples too.
bool resumes_other_vocabulary(const FitOptions& fit, const Dataset& data) {
  if (!fit.resume || !data.encoding()) return false;
  const SharedEncoding begun = CheckpointFolder::encoding_of_run(fit.run_dir);
  return begun && !std::ranges::equal(begun->columns, data.encoding()->columns, {},
                                      &ColumnEncoding::values, &ColumnEncoding::values);
}

/// The command trains a folder's classes and nothing else, so one class can only be a mistake.
void refuse_one_folder(const Dataset& data) {
  const auto found = std::ranges::find(data.findings(), "one-class", &Finding::id);
  if (found == data.findings().end() || !data.encoding()->label.empty()) return;
  fail("{}; a model needs two classes or more, so give the folder that holds a folder for each",
       found->message);
}

}  // namespace

SharedEncoding saved_encoding(const Model& model, const ModelArguments& arguments) {
  const SharedEncoding given =
      arguments.weights.empty() ? nullptr : read_saved_encoding(arguments.weights);
  return given ? given : model.encoding();
}

OpenRequest request_for(const DataArguments& arguments, const Model& model, const Loss& loss,
                        const SharedEncoding& encoding) {
  OpenRequest request{
      arguments.path,
      data_options(arguments, model, loss),
      {arguments.options, std::nullopt, arguments.vocabulary_size, arguments.text_length},
      encoding};
  if (scales_its_inputs(model))
    request.options.standardize = request.stated.options.standardize = false;
  return request;
}

Objective for_labels(Objective objective, const DataArguments& arguments, const Model& model) {
  if (!arguments.options.regression) return objective;
  Loss& loss = objective.output.loss;
  // After a sigmoid, the amounts are fractions, which the binary cross-entropy suits.
  if (!loss.defined() && output_activation(model) != "sigmoid") loss = Loss("mean_squared_error");
  if (loss.defined() && loss.name().starts_with("sparse_categorical")) {
    fail<UsageError>(
        "--regression: the loss {} takes classes; leave the flag out, or name a loss such as "
        "--loss mse",
        loss.name());
  }
  return objective;
}

DataSplits open_for_training(const TrainArguments& arguments, const Model& model, const Loss& loss,
                             Report& report) {
  const SharedEncoding saved = arguments.relearn ? nullptr : saved_encoding(model, arguments.model);
  OpenRequest request = request_for(arguments.data, model, loss, saved);
  request.options.validation_split = arguments.fit.validation_split;
  const Finding reused{.id = "encoding-reused",
                       .severity = Severity::Info,
                       .message =
                           "the data is read by the columns, vocabulary, scaling and classes that "
                           "the model learnt from its first training set",
                       .fix = "to learn those anew from this data, add --relearn"};
  DataSplits data = [&] {
    try {
      return open_all_sets(request, arguments.test);
    } catch (const InputError&) {
      if (saved) report.show(reused);  // It may be the cause.
      throw;
    }
  }();
  refuse_one_folder(data.train);
  if (!saved && has_no_room_for_gaps(model, data.train)) {
    request.options.features.mark_gaps = false;
    data = open_all_sets(request, arguments.test);
  }
  const std::optional<std::int64_t> size = vocabulary_that_fits(model, data.train);
  if (size && !saved && !arguments.data.vocabulary_size) {
    request.options.text.vocabulary_size = *size;
    data = open_all_sets(request, arguments.test);
  }
  if (request.options.validation_split != 0 &&
      resumes_other_vocabulary(arguments.fit, data.train)) {
    request.options.validation_split = 0;
    data = open_all_sets(request, arguments.test);
  }
  if (saved && data.train.encoding()) report.show(reused);
  show_findings(data, report);
  return data;
}

void show_findings(DataSplits& data, Report& report) {
  data.train = reported(data.train, report);
  if (data.validation) data.validation = reported(*data.validation, report);
  if (data.test) data.test = reported(*data.test, report);
}

void drop_own_validation(DataSplits& data) {
  if (!data.validation) return;
  Report::note("The data's own validation set is not used, as --validation-split is given");
  data.validation.reset();
}

void hold_out_validation(DataSplits& data, const TrainArguments& arguments, double fraction) {
  if (data.validation && !arguments.has_validation_split) return;
  drop_own_validation(data);
  if (arguments.has_validation_split) fraction = arguments.fit.validation_split;
  if (fraction == 0) return;
  const DatasetImpl whole = DatasetImpl::of(data.train);
  const bool shuffles = arguments.random_split || !arguments.has_validation_split;
  about(whole.name, [&] {
    std::tie(data.train, data.validation) =
        shuffles ? shuffled_split(data.train, fraction) : data.train.split(fraction);
  });
  if (data.test) data.test = scaled_to_match(*data.test, data.train.encoding());
  std::string which = shuffles || whole.is_of_files() ? "chosen at random" : "the last ones";
  if (!whole.time_column.empty())
    which = fmt::format("the latest by \"{}\"", printable(whole.time_column));
  Report::note(fmt::format("Validation: {} of the {} samples, {}", whole.size() - data.train.size(),
                           whole.size(), which));
}

Dataset reported(const Dataset& data, Report& report) {
  for (const Finding& finding : data.findings()) report.show(finding);
  DatasetImpl quiet = DatasetImpl::of(data);
  quiet.findings.clear();
  return std::move(quiet).handle();
}

void note_data(const DataSplits& data) {
  Report::note(
      fmt::format("Data: inputs {}, labels {}; {}{} test samples", describe_array(data.train, 0),
                  describe_array(data.train, 1),
                  data.validation ? fmt::format("{} validation and ", data.validation->size()) : "",
                  data.test ? std::to_string(data.test->size()) : "no"));
}

void note_encoding(const SharedEncoding& encoding, Report& report) {
  if (!encoding) return;
  if (!encoding->label.empty()) {
    std::string columns;
    for (const auto& [kind, name] :
         {std::pair(Kind::Number, "numeric"), std::pair(Kind::Category, "categorical"),
          std::pair(Kind::Date, "date"), std::pair(Kind::Text, "text"),
          std::pair(Kind::Image, "image")}) {
      if (const auto count = count_of(*encoding, kind))
        columns += fmt::format("{} {}, ", count, name);
    }
    std::string labels = fmt::format("\"{}\"", printable(encoding->label));
    for (const std::string& more : encoding->more_labels)
      labels += fmt::format(", \"{}\"", printable(more));
    Report::note(fmt::format("Columns: {}and the label{} {}", columns,
                             encoding->more_labels.empty() ? "" : "s", labels));
  }
  if (const TextOptions& text = encoding->text; encoding->word_pieces) {
    Report::note(fmt::format("Text: up to {} word pieces, in batches of like length", text.length));
  } else if (count_of(*encoding, Kind::Text) > 0) {
    Report::note(
        fmt::format("Text: {}, from a vocabulary of {}",
                    text.form == TextForm::Ids ? fmt::format("{} ids", text.length) : "multi-hot",
                    text.vocabulary_size));
  }
  if (const ImageOptions& image = encoding->image; count_of(*encoding, Kind::Image) > 0) {
    Report::note(fmt::format("Images: {} high, {} wide, {} channel{}", image.height, image.width,
                             image.channels, image.channels == 1 ? "" : "s"));
  }
  const std::vector<std::string>& classes = encoding->classes;
  if (classes.empty()) return;
  Report::note(fmt::format("Classes: {} ({})", classes.size(), describe_names(classes)));
  report.set("classes", json_strings(classes));
}

std::string describe_array(const Dataset& data, std::size_t array) {
  return to_string(stacked(DatasetImpl::of(data).types.at(array), data.size()));
}

void load_word_vectors(const std::string& path, const Model& model, const Dataset& data) {
  const std::vector<LayerImpl*> layers = LayerImpl::of(model).all_layers();
  const auto layer = std::ranges::find(layers, "Embedding", &LayerImpl::class_name);
  if (layer == layers.end()) fail("--word-vectors: the model has no Embedding to take them");
  const std::vector<std::string> tokens = data.vocabulary();
  if (tokens.empty())
    fail("--word-vectors: the data has no text, so there are no words to look up");
  const Variable weight = (*layer)->own_weights().at(0);
  const Shape shape = weight.value().shape();
  const WordVectors vectors = read_word_vectors(path, tokens, {.vocabulary_size = shape[0]});
  if (vectors.embeddings.shape() != shape) {
    fail("{}: its vectors have {} values, but Embedding \"{}\" has an output_dim of {}", path,
         vectors.embeddings.dim(1), (*layer)->name(), shape[1]);
  }
  weight.assign(vectors.embeddings);
  Report::note(
      fmt::format("Word vectors: {} of {} tokens are in {}", vectors.found, tokens.size(), path));
}

}  // namespace surefit::cli
