#pragma once

// What the commands that run a model share.

#include <functional>
#include <string>
#include <vector>

#include "commands.h"
#include "keras/model_file.h"
#include "surefit/dataset.h"
#include "train/placement/placement.h"

namespace surefit::cli {

/// A compiled model and its data.
struct ReadyToTrain {
  Model model;
  DataSplits data;
};

/// The paths that training reads, some of which may be empty.
std::vector<std::string> inputs_of(const TrainArguments& arguments);

/// Before --out is checked, since that may lie in it. `fit` reports a failure.
void make_run_folder(const TrainArguments& arguments);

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
