#include "image_model.h"

#include <algorithm>
#include <cmath>

#include "data/dataset.h"
#include "image_training.h"
#include "keras/model_samples.h"

namespace surefit::cli {
namespace {

constexpr const char* kDefaultRun = "the default model for images";

}  // namespace

ReadyToTrain prepare_for_image_files(const TrainArguments& arguments, Report& report) {
  // A network that starts from nothing learns little from finer detail, and takes far longer.
  constexpr double kMostPixels = 96 * 96;
  refuse_recipe_flags(arguments, kDefaultRun);
  ImageOptions shape = arguments.data.options.image;
  DataSplits data = open_images(arguments, shape);
  const ImageOptions own = data.train.encoding()->image;
  const double factor = std::sqrt(kMostPixels / static_cast<double>(own.height * own.width));
  if (shape.height == 0 && factor < 1) {
    const auto shrunk = [&](std::int64_t side) {
      return std::max<std::int64_t>(std::llround(static_cast<double>(side) * factor), 1);
    };
    data = open_images(arguments, {shrunk(own.height), shrunk(own.width), own.channels});
  }
  return prepare_image_model(data, arguments, report);
}

bool are_images(const Dataset& data, const TrainArguments& arguments) {
  constexpr std::int64_t kLeastSide = 8;
  constexpr float kMostClasses = 10'000;
  const DatasetImpl& impl = DatasetImpl::of(data);
  if (impl.encoding) return impl.encoding->has(ColumnEncoding::Kind::Image);
  const auto& [shape, dtype] = impl.types[0];
  const bool has_channels = shape.size() == 3 && (shape[2] == 1 || shape[2] == 3 || shape[2] == 4);
  if (dtype != DType::UInt8 || (shape.size() != 2 && !has_channels) ||
      std::min(shape[0], shape[1]) < kLeastSide || !impl.labelled() || impl.types[1].size() != 1) {
    return false;
  }
  const auto is_class = [](float y) { return y >= 0 && y < kMostClasses && y == std::floor(y); };
  return arguments.data.options.regression || std::ranges::all_of(labels_of(data), is_class);
}

ReadyToTrain prepare_image_model(DataSplits data, const TrainArguments& arguments, Report& report) {
  constexpr std::int64_t kFewImages = 5000;
  refuse_recipe_flags(arguments, kDefaultRun);
  settle_images(data, arguments, report);
  const vision::Targets targets = targets_of(data, arguments);
  const std::int64_t samples = data.train.size();
  const vision::ImageModel model = vision::small_network(
      data.train.input_shape(), targets, scratch_recipe(samples, arguments).steps(samples));
  Report::note(
      fmt::format("Model: a convolutional network of {} parameters, which scales the pixels itself",
                  model.whole.count_params()));
  report.set("model", json_string("a convolutional network"));
  if (samples < kFewImages && DatasetImpl::of(data.train).is_of_files()) {
    Report::note(
        "With so few photos, a pretrained backbone as MODEL usually does far better; see "
        "docs/transfer.md");
  }
  return from_scratch(model, targets, data, arguments);
}

}  // namespace surefit::cli
