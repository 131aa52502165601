#include "default_model.h"

#include "data.h"
#include "data/array_set.h"
#include "data/dataset.h"
#include "image_model.h"
#include "recipe_search.h"

namespace surefit::cli {
namespace {

constexpr std::int64_t kMostOneHot = 32;
constexpr std::int64_t kFewestSamples = 10;

DataSplits open_without_model(const TrainArguments& arguments) {
  const DataArguments& given = arguments.data;
  OpenRequest request{given.path,
                      given.options,
                      {given.options, std::nullopt, given.vocabulary_size, given.text_length},
                      nullptr};
  DataOptions& options = request.options;
  options.standardize = request.stated.options.standardize = false;  // The model does more.
  options.regression = asks_for_amounts(arguments);
  options.features.mark_gaps = true;
  options.features.most_one_hot = kMostOneHot;
  options.text.vocabulary_size = given.vocabulary_size.value_or(options.text.vocabulary_size);
  options.validation_split = arguments.fit.validation_split;
  return open_all_sets(request, arguments.test);
}

void check_samples(const DataSplits& data, const TrainArguments& arguments) {
  const std::string& name = DatasetImpl::of(data.train).name;
  if (const std::vector<std::string> classes = data.train.class_names(); classes.size() == 1) {
    fail("{}: all samples have the class {}, and a model needs two classes or more; {}", name,
         describe_names(classes),
         data.train.encoding()->label.empty() ? "give the folder that holds a folder for each"
                                              : "name the labels' column with --label");
  }
  if (data.train.size() < kFewestSamples && !data.validation && !arguments.has_validation_split) {
    fail(
        "{}: has only {} samples, too few to hold some out; give {} or more, or --validation-split "
        "0",
        name, data.train.size(), kFewestSamples);
  }
}

}  // namespace

TrainArguments for_default_model(TrainArguments arguments) {
  const auto refuse = [](bool given, const char* flag) {
    if (given) fail<UsageError>("{} needs a MODEL; give one, or leave the flag out", flag);
  };
  refuse(!arguments.model.weights.empty(), "--weights");
  refuse(!arguments.word_vectors.empty(), "--word-vectors");
  refuse(!arguments.scales_labels, "--no-label-scaling");
  refuse(arguments.data.text_length.has_value(), "--text-length");
  if (arguments.out.empty() && !arguments.fit.profile)
    Report::note("Without --out, the model is not saved");
  return with_checked_out(std::move(arguments));
}

ReadyToTrain prepare_default_model(const TrainArguments& arguments, Report& report) {
  DataSplits data = open_without_model(arguments);
  if (are_images(data.train, arguments)) return prepare_image_model(data, arguments, report);
  if (const std::string& policy = arguments.model.dtype_policy;
      !policy.empty() && policy != "float32")
    fail<UsageError>("--dtype-policy: the default model computes in float32; leave the flag out");
  check_samples(data, arguments);
  show_findings(data, report);
  return search_recipes(std::move(data), arguments, report);
}

}  // namespace surefit::cli
