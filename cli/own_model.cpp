#include "own_model.h"

#include <algorithm>

#include "data.h"
#include "io/encoding.h"
#include "keras/checkpoint_folder.h"
#include "keras/model_scaling.h"
#include "nn/model.h"
#include "nn/optimizer.h"
#include "objective.h"
#include "own_scaling.h"

namespace surefit::cli {
namespace {

/// What --early-stopping holds out, if nothing else validates.
constexpr double kStoppingSplit = 0.2;

Optimizer choose_optimizer(const TrainArguments& arguments, const ModelFile& file) {
  // The file's optimizer state belongs with the file's weights.
  const bool with_state = arguments.model.weights.empty();
  Optimizer optimizer = arguments.optimizer ? Optimizer(*arguments.optimizer)
                                            : file.optimizer(with_state).value_or("adam");
  if (arguments.learning_rate) {
    OptimizerImpl::of(optimizer).drop_schedule();
    optimizer.set_learning_rate(*arguments.learning_rate);
  }
  if (arguments.accumulation_steps)
    OptimizerImpl::of(optimizer).set_accumulation_steps(*arguments.accumulation_steps);
  return optimizer;
}

/// The samples that the weights will be fitted to.
Dataset fitted_part(const DataSplits& data, const FitOptions& options) {
  if (data.validation || options.validation_split == 0) return data.train;
  return data.train.split(options.validation_split).first;
}

bool is_standardized(const SharedEncoding& encoding) {
  return encoding && std::ranges::any_of(encoding->columns, &ColumnEncoding::is_scaled);
}

}  // namespace

TrainArguments for_own_model(TrainArguments arguments) {
  if (arguments.early_stopping && !arguments.has_epochs && !arguments.fit.profile)
    arguments.fit.epochs = kStoppingEpochs;
  return with_checked_out(std::move(arguments));
}

ReadyToTrain prepare_own_model(const TrainArguments& arguments, Report& report) {
  const ModelFile file = open_model(arguments.model.path);
  const Optimizer optimizer = choose_optimizer(arguments, file);
  Model model = model_to_run(file, arguments.model);
  const bool has_weights = file.has_weights() || !arguments.model.weights.empty();
  const Objective objective =
      for_labels(read_objective(file, arguments.loss), arguments.data, model);
  // A run goes on with the scaling that it began with, which may be its Encoding's, or none.
  const std::string resumed = arguments.fit.resume ? arguments.fit.run_dir : "";
  // With an Encoding that is reused, the reader holds the flag against that.
  const bool standardizes = arguments.data.options.standardize &&
                            (arguments.relearn || !saved_encoding(model, arguments.model)) &&
                            !is_standardized(CheckpointFolder::encoding_of_run(resumed));
  TrainArguments reading = arguments;
  if (standardizes) reading.data.options.standardize = false;
  DataSplits data = open_for_training(reading, model, objective.output.loss, report);
  if (arguments.early_stopping || arguments.random_split) {
    hold_out_validation(data, arguments, arguments.early_stopping ? kStoppingSplit : 0);
  } else if (arguments.fit.validation_split != 0) {
    drop_own_validation(data);
  }
  note_data(data);
  note_encoding(data.train.encoding(), report);

  const std::string subject = arguments.model.path + " on " + arguments.data.path;
  const auto fitted = [&] { return fitted_part(data, arguments.fit); };
  const ScalingLayers given = scaling_layers(ModelImpl::of(model));
  about(subject, [&] { compile_model(model, objective, optimizer, data.train); });
  note_optimizer(optimizer);
  load_given_weights(model, arguments.model);
  if (!arguments.word_vectors.empty()) load_word_vectors(arguments.word_vectors, model, data.train);
  if (arguments.relearn) {
    ModelImpl::of(model).encoding = nullptr;
    if (given.inputs || given.labels) relearn_scaling(model, fitted());
  }
  const bool adapts = !has_weights && begins_with_blank_normalization(model);
  if (adapts) about(subject, [&] { adapt_first_layer(model, fitted()); });
  if (standardizes && !adapts && !given.inputs) model = with_standardized_inputs(model, fitted());
  const bool may_scale_labels =
      arguments.scales_labels &&
      CheckpointFolder::scales_labels(resumed).value_or(optimizer.iterations() == 0);
  if (may_scale_labels && has_amounts_to_scale(model, data.train))
    model = with_scaled_labels(model, fitted(), has_weights);
  return {model, data};
}

}  // namespace surefit::cli
