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
};

/// A compiled model, its data, and how to train it.
struct ReadyToTrain {
  Model model;
  DataSplits data;
  std::vector<Stage> stages{Stage{}};
  /// Runs after the last stage, before the model is saved.
  std::function<void()> finish{};
};

/// The paths that training reads, some of which may be empty.
std::vector<std::string> inputs_of(const TrainArguments& arguments);

/// Before --out is checked, since that may lie in it. `fit` reports a failure.
void make_run_folder(const TrainArguments& arguments);

/// Throws unless --out, if it is given, can be written as a .keras file.
TrainArguments with_checked_out(TrainArguments arguments);

/// Refuses a model with several inputs or outputs, as a data set has one array for each.
ModelFile open_model(const std::string& path);

/// Says which files an error about the model and the data together is about.
void about(const std::string& subject, const std::function<void()>& action);

/// Applies --dtype-policy, if that was given.
void set_given_policy(const Model& model, const ModelArguments& arguments);

/// Loads the layers' weights from --weights, if that was given, into the built model.
void load_given_weights(const Model& model, const ModelArguments& arguments);

/// Throws unless a file can be written at `path` without replacing any of `inputs`.
void check_output(const std::string& path, const std::vector<std::string>& inputs,
                  const char* flag = "--out");

/// Opens a device that was named, on another thread. Not valid for "auto".
std::future<Placement> open_named(const std::string& request);

/// Reports the device and why it was chosen, and returns its name.
std::string announce(const Placement& placement, Report& report);

/// Such as "loss 0.25, accuracy 0.9".
std::string describe_logs(const Logs& logs);
void report_test(const Logs& logs, Report& report);

}  // namespace surefit::cli
