#pragma once

// What the commands that run a model share.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "commands.h"
#include "keras/model_file.h"
#include "surefit/dataset.h"
#include "train/placement/placement.h"

namespace surefit::cli {

struct ReadyToTrain;

struct StageResult {
  History history;
  std::int64_t epoch = 0;  ///< From 1: the one whose weights the model has.
  Logs logs{};             ///< Of that epoch.
};

/// One call of `fit`.
struct Stage {
  /// Needed if the run has several stages. All but the last keep their checkpoints in a folder of
  /// this name inside --run-dir.
  std::string name{};
  /// Runs just before `fit`, with the options of the flags. It may freeze layers and compile.
  std::function<void(FitOptions&)> begin{};
  /// If this is given and there is validation data, the best epoch's weights are kept.
  std::string monitor{};
  /// The stage ends after this many epochs without a better value of `monitor`.
  std::optional<std::int64_t> patience{};
  /// In place of the run's, as when a head is trained alone on features.
  std::optional<Model> model{};
  std::optional<DataSplits> data{};
  /// Runs after `fit`. It may give the run another model, for the stages that follow.
  std::function<void(const StageResult&, ReadyToTrain&)> end{};
};

/// A compiled model, its data, and how to train it.
struct ReadyToTrain {
  Model model;
  DataSplits data;
  std::vector<Stage> stages{Stage{}};
  /// Runs after the last stage, before the model is saved. It may change the weights.
  std::function<void()> finish{};

  /// A model that was trained like the run's but for a part of the data, and that part. It is
  /// scored in place of a model that is then trained on all the data.
  struct Trial {
    Model model;
    Dataset validation;
  };
  std::optional<Trial> trial{};
};

/// The paths that training reads, some of which may be empty.
std::vector<std::string> inputs_of(const TrainArguments& arguments);

/// Before --out is checked, since that may lie in it. `fit` reports a failure.
void make_run_folder(const TrainArguments& arguments);

/// Throws unless --out, if it is given, can be written as a .keras file.
TrainArguments with_checked_out(TrainArguments arguments);

/// Refuses a model with several inputs or outputs, as a data set has one array for each.
ModelFile open_model(const std::string& path);

/// The file's model, with any layers that scaled the inputs and the labels for the weights of
/// --weights.
Model model_to_run(const ModelFile& file, const ModelArguments& arguments);

/// Says which files an error about the model and the data together is about.
void about(const std::string& subject, const std::function<void()>& action);

/// Applies --dtype-policy, if that was given.
void set_given_policy(const Model& model, const ModelArguments& arguments);

/// Loads the layers' weights from --weights, if that was given, into the built model.
void load_given_weights(const Model& model, const ModelArguments& arguments);

/// Throws unless a file can be written at `path` without replacing any of `inputs`.
void check_output(const std::string& path, const std::vector<std::string>& inputs,
                  const char* flag = "--out");

void note_optimizer(const Optimizer& optimizer);

/// Opens a device that was named, on another thread. Not valid for "auto".
std::future<Placement> open_named(const std::string& request);

/// Reports the device and why it was chosen, and returns its name.
std::string announce(const Placement& placement, Report& report);

/// Such as "loss 0.25, accuracy 0.9".
std::string describe_logs(const Logs& logs);
void report_test(const Logs& logs, Report& report);

}  // namespace surefit::cli
