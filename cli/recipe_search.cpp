#include "recipe_search.h"

#include <algorithm>
#include <memory>

#include "data.h"
#include "data/dataset.h"
#include "fitting.h"
#include "keras/model_dataset.h"
#include "models/default/network.h"
#include "nn/optimizer.h"
#include "objective.h"
#include "scoring.h"
#include "stopping.h"

namespace surefit::cli {
namespace {

using default_model::InputSurvey;
using default_model::LabelSurvey;
using default_model::Recipe;

/// With more samples than this, those that are held out add too little to pay for another fit.
constexpr std::int64_t kMostToRefit = 10'000;

double share_to_hold_out(std::int64_t samples) {
  constexpr double kEnough = 4000;
  return std::clamp(kEnough / static_cast<double>(samples), 0.02,
                    samples > kMostToRefit ? 0.1 : 0.2);
}

/// Lower is better.
double error_of(const StageResult& trial) {
  const auto& series = trial.history.metrics;
  if (series.contains(kValidationR2))
    return 1 - default_model::settled_value(series.at(kValidationR2), trial.epoch);
  return default_model::settled_value(series.at("val_loss"), trial.epoch);
}

/// Makes compiled models for one training set.
class Builder {
 public:
  Builder(const DataSplits& data, const TrainArguments& arguments)
      : training_(data.train),
        arguments_(arguments),
        inputs_(default_model::survey_inputs(data.train)),
        labels_(survey_labels(data)) {}

  const LabelSurvey& labels() const { return labels_; }
  std::string describe(const Recipe& recipe) const {
    return default_model::describe(recipe, inputs_);
  }

  /// With what the flags say in place of their own choices.
  std::vector<Recipe> recipes() const {
    std::vector<Recipe> all = default_model::choose_recipes(training_.size(), inputs_, labels_);
    for (Recipe& recipe : all) {
      if (arguments_.has_epochs || arguments_.fit.profile) recipe.epochs = arguments_.fit.epochs;
      if (arguments_.has_batch_size) recipe.batch_size = arguments_.fit.batch_size;
      recipe.learning_rate = arguments_.learning_rate.value_or(recipe.learning_rate);
    }
    return all;
  }

  Model model(const Recipe& recipe) const {
    const std::optional<Loss> given =
        arguments_.loss ? std::optional(Loss(*arguments_.loss)) : std::nullopt;
    const bool one_output =
        labels_.kind == LabelSurvey::Kind::Classes && labels_.outputs == 2 &&
        (given ? given->name() == "binary_crossentropy" : needs_one_output(arguments_.metrics));
    Model made = default_model::make_network(recipe, inputs_, labels_, training_, one_output);
    const Loss loss = given.value_or(default_model::loss_for(labels_, one_output));
    made.compile({.optimizer = optimizer(recipe), .loss = loss, .metrics = default_metrics(loss)});
    return made;
  }

 private:
  LabelSurvey survey_labels(const DataSplits& data) const {
    std::vector<Dataset> others;
    if (data.validation) others.push_back(*data.validation);
    if (data.test) others.push_back(*data.test);
    DataOptions options = arguments_.data.options;
    options.regression = asks_for_amounts(arguments_);
    LabelSurvey labels = default_model::survey_labels(data.train, others, options);
    for (const auto& [number, weight] : class_weights(arguments_, data.train)) {
      if (number < std::ssize(labels.counts)) labels.counts[number] *= weight;
    }
    return labels;
  }

  Optimizer optimizer(const Recipe& recipe) const {
    const std::int64_t accumulated = arguments_.accumulation_steps.value_or(0);
    if (!arguments_.optimizer) return recipe.optimizer(training_.size(), accumulated);
    Optimizer given(*arguments_.optimizer);
    if (arguments_.learning_rate) given.set_learning_rate(*arguments_.learning_rate);
    if (accumulated > 0) OptimizerImpl::of(given).set_accumulation_steps(accumulated);
    return given;
  }

  Dataset training_;
  const TrainArguments& arguments_;
  InputSurvey inputs_;
  LabelSurvey labels_;
};

/// Trials of each recipe on a part of the data, and perhaps a last fit of the best one to all of
/// it. Each stage's end makes the model of the next.
class Search {
 public:
  Search(DataSplits whole, const TrainArguments& arguments, Report& report)
      : arguments_(arguments),
        report_(report),
        whole_(std::move(whole)),
        parts_(held_out()),
        builder_(parts_, arguments),
        recipes_(builder_.recipes()) {
    const bool is_free =
        !whole_.validation && !arguments.has_validation_split && !arguments.fit.profile;
    // A model of data in time order must also know the latest of it.
    refits_ = is_free && (whole_.train.size() <= kMostToRefit ||
                          !DatasetImpl::of(whole_.train).time_column.empty());
    if (!parts_.validation || arguments.fit.profile) recipes_.resize(1);
  }

  static ReadyToTrain start(const std::shared_ptr<Search>& self) {
    ReadyToTrain ready{
        self->builder_.model(self->recipes_[0]), self->refits_ ? self->whole_ : self->parts_, {}};
    self->announce(ready.model);
    const bool is_alone = self->recipes_.size() == 1 && !self->refits_;
    for (std::size_t i = 0; i < self->recipes_.size(); ++i) {
      ready.stages.push_back(
          {.name = is_alone ? "" : self->recipes_[i].name,
           .begin = [self,
                     i](FitOptions& options) { self->begin(self->recipes_[i], i == 0, options); },
           .monitor = "val_loss",
           .patience = self->recipes_[i].patience(),
           .data = self->parts_,
           .end = [self, i](const StageResult& result,
                            ReadyToTrain& run) { self->end_trial(i, result, run); }});
    }
    if (!self->refits_) return ready;
    ready.stages.push_back(
        {.name = "refit",
         .begin = [self](FitOptions& options) { self->begin(self->last_, false, options); },
         .end = [self](const StageResult& /*result*/, ReadyToTrain& run) { self->end(run); }});
    return ready;
  }

 private:
  struct Outcome {
    std::size_t recipe;
    Model model;
    StageResult result;
  };

  DataSplits held_out() const {
    DataSplits parts = whole_;
    hold_out_validation(parts, arguments_, share_to_hold_out(whole_.train.size()));
    return parts;
  }

  void announce(const Model& model) const {
    note_data(parts_);
    note_encoding(parts_.train.encoding(), report_);
    if (const LabelSurvey& labels = builder_.labels(); !parts_.train.encoding()) {
      Report::note(labels.kind == LabelSurvey::Kind::Amounts ? "Labels: amounts"
                   : labels.kind == LabelSurvey::Kind::Flags
                       ? fmt::format("Labels: {} that are each 0 or 1", labels.outputs)
                       : fmt::format("Labels: {} classes; if they are amounts, give --regression",
                                     labels.outputs));
    }
    Report::note(fmt::format("Model: {}; {} parameters", builder_.describe(recipes_[0]),
                             model.count_params()));
    Report::note(fmt::format("Loss: {}{}", model.setup().loss.name(),
                             !arguments_.loss && model.setup().loss.name() == "huber_loss"
                                 ? ", as some labels are outliers"
                                 : ""));
    about("the default model on " + arguments_.data.path, [&] {
      checked_layout(model, Objectives(model, model.setup()), DatasetImpl::of(parts_.train));
    });
  }

  void begin(const Recipe& recipe, bool is_first, FitOptions& options) const {
    constexpr std::int64_t kMostToBeBrief = 5000;
    options.epochs = recipe.epochs;
    options.batch_size = recipe.batch_size;
    // Hundreds of epochs in a second would only push the choices off the screen.
    if (whole_.train.size() <= kMostToBeBrief && !options.profile) options.verbose = false;
    std::vector<std::string>& off = options.disabled_checks;
    off.insert(off.end(), {"overfitting", "no-gradient"});
    // The first stage has said what there is to say about the data.
    if (!is_first) {
      off.insert(off.end(), {"class-imbalance", "label-leak", "id-column", "non-finite-input",
                             "skewed-validation-split", "not-learning", "worse-than-guessing"});
    }
    const std::string rate =
        arguments_.optimizer
            ? *arguments_.optimizer
            : fmt::format("adamw, with weight decay {:g} and a learning rate that peaks at {:g}",
                          recipe.weight_decay, recipe.learning_rate);
    Report::note(fmt::format("Schedule: {}{} epoch{} in batches of {}; {}",
                             parts_.validation && &recipe != &last_ ? "up to " : "", recipe.epochs,
                             recipe.epochs == 1 ? "" : "s", recipe.batch_size, rate));
  }

  void end_trial(std::size_t number, const StageResult& result, ReadyToTrain& run) {
    if (!best_ || default_model::is_clearly_better(error_of(result), error_of(best_->result),
                                                   parts_.validation.value().size()))
      best_ = {number, run.model, result};
    if (number + 1 < recipes_.size()) {
      run.model = builder_.model(recipes_[number + 1]);
      return;
    }
    const Outcome& best = best_.value();
    last_ = recipes_[best.recipe];
    if (recipes_.size() > 1) {
      report_.print(fmt::format(
          "Chose the {} recipe, {}", last_.name,
          best.recipe == 0 ? "as no other is clearly better" : "which is clearly better"));
    }
    run.model = best.model;
    if (!refits_) return end(run);
    run.trial = {best.model, parts_.validation.value()};
    last_.epochs =
        arguments_.optimizer ? best.result.epoch : last_.epochs_to_match(best.result.epoch);
    Report::note(fmt::format("Training it anew on all {} samples, those that validated included",
                             whole_.train.size()));
    run.model = Builder(whole_, arguments_).model(last_);
  }

  void end(ReadyToTrain& run) const {
    JsonMembers choice{{"description", json_string(builder_.describe(last_))},
                       {"recipe", json_string(last_.name)},
                       {"batch_size", std::to_string(last_.batch_size)}};
    if (refits_) choice.emplace_back("refit_epochs", std::to_string(last_.epochs));
    report_.set("model", json_object(choice));
    if (parts_.validation) set_history(best_.value().result, report_);
    if (!arguments_.optimizer) leave_trainable(run.model, last_.later_optimizer());
  }

  const TrainArguments& arguments_;
  Report& report_;
  DataSplits whole_;
  DataSplits parts_;
  Builder builder_;
  std::vector<Recipe> recipes_;
  bool refits_ = false;
  std::optional<Outcome> best_;
  Recipe last_;  ///< The one that was chosen, with the epochs of any refit.
};

}  // namespace

bool asks_for_amounts(const TrainArguments& arguments) {
  const DataOptions& options = arguments.data.options;
  return options.regression ||
         (!options.classification && arguments.loss && is_for_amounts(Loss(*arguments.loss)));
}

ReadyToTrain search_recipes(DataSplits data, const TrainArguments& arguments, Report& report) {
  return Search::start(std::make_shared<Search>(std::move(data), arguments, report));
}

}  // namespace surefit::cli
