#pragma once

// What the default model for images and transfer learning share.

#include <string>

#include "commands.h"
#include "io/image/pixel_rules.h"
#include "models/vision/networks.h"
#include "running.h"

namespace surefit::cli {

/// Throws for the flags that would replace a part of the recipe. `run` names the kind of run.
void refuse_recipe_flags(const TrainArguments& arguments, const char* run);

/// The sets at --data and --test, whose findings are yet to be shown. What `shape` leaves open is
/// learnt from the images. Of `rules`, only those of resizing count.
DataSplits open_images(const TrainArguments& arguments, const ImageOptions& shape,
                       const PixelRules& rules = {});

/// Holds out the validation set, and says what the data is.
void settle_images(DataSplits& data, const TrainArguments& arguments, Report& report);

vision::Targets targets_of(const DataSplits& data, const TrainArguments& arguments);

/// AdamW, whose rate rises for a tenth of the steps and then falls to 0 along a cosine.
struct ImageRecipe {
  std::int64_t epochs;
  std::int64_t batch_size;
  double learning_rate;
  double weight_decay = 0;
  std::int64_t accumulation_steps = 0;

  /// With what the flags state in place of these defaults.
  [[nodiscard]] ImageRecipe amended(const TrainArguments& arguments) const;
  std::int64_t steps(std::int64_t samples) const;
  Optimizer optimizer(std::int64_t samples) const;
  void apply_to(FitOptions& options) const;
  std::string describe() const;
};

// For a model whose weights are all fresh.
ImageRecipe scratch_recipe(std::int64_t samples, const TrainArguments& arguments);
ReadyToTrain from_scratch(const vision::ImageModel& model, const vision::Targets& targets,
                          const DataSplits& data, const TrainArguments& arguments);

void note_augmentation(const vision::ImageModel& model);

}  // namespace surefit::cli
