#pragma once

// What to train towards when the user has not said it all.

#include <optional>
#include <string>

#include "keras/model_file.h"
#include "surefit/dataset.h"
#include "surefit/model.h"

namespace surefit::cli {

/// What the flag and the file say, the flag winning. The loss may still be open.
struct Objective {
  OutputSetup output;
  bool lists_metrics;
  bool loss_from_file;
};

/// `loss` need not be defined.
bool is_for_amounts(const Loss& loss);

/// Accuracy, measured as `loss` sees the outputs. Nothing for a regression.
std::vector<Metric> default_metrics(const Loss& loss);

/// A cross-entropy named by `loss_flag` takes logits if the model ends in them.
Objective read_objective(const ModelFile& file, const std::optional<std::string>& loss_flag);

/// Compiles and builds the model, and says with which loss. An open one follows from the last layer
/// and the labels. Throws if the samples do not suit the model.
void compile_model(Model& model, const Objective& objective, const Optimizer& optimizer,
                   const Dataset& data);

}  // namespace surefit::cli
