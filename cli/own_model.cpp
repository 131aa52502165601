#include "own_model.h"

#include "data.h"
#include "nn/model.h"
#include "nn/optimizer.h"
#include "objective.h"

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

void note_optimizer(const Optimizer& optimizer) {
  const std::int64_t steps = optimizer.iterations();
  Report::note(fmt::format("Optimizer: {}, learning rate {:g}{}", optimizer.name(),
                           optimizer.learning_rate(),
                           steps > 0 ? fmt::format(", with its state after {} steps", steps) : ""));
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
  Model model = file.model();
  const Objective objective =
      for_labels(read_objective(file, arguments.loss), arguments.data, model);
  DataSplits data = open_for_training(arguments, model, objective.output.loss, report);
  if (arguments.early_stopping || arguments.random_split) {
    hold_out_validation(data, arguments, arguments.early_stopping ? kStoppingSplit : 0);
  } else if (arguments.fit.validation_split != 0) {
    drop_own_validation(data);
  }
  note_data(data);
  note_encoding(data.train.encoding(), report);

  about(arguments.model.path + " on " + arguments.data.path,
        [&] { compile_model(model, objective, optimizer, data.train); });
  note_optimizer(optimizer);
  load_given_weights(model, arguments.model);
  if (arguments.relearn) ModelImpl::of(model).encoding = nullptr;
  if (!arguments.word_vectors.empty()) load_word_vectors(arguments.word_vectors, model, data.train);
  return {model, data};
}

}  // namespace surefit::cli
