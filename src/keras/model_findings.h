#pragma once

// Mistakes that show in a Model's layers or in the options of its `fit`, which the loop cannot see.

#include <optional>
#include <vector>

#include "data/dataset.h"
#include "keras/model_fit.h"
#include "nn/model.h"

namespace surefit {

/// Frozen layers whose weights are still those that an initializer drew.
std::optional<Finding> frozen_random_layers(ModelImpl& model);

/// For the first `evaluate` or `predict` of a model that came from model JSON, if nothing has
/// trained or loaded its weights since.
std::optional<Finding> untrained_weights(ModelImpl& model);

/// Options that would have no effect on this run. Throws for class weights of labels that are
/// amounts.
std::vector<Finding> ignored_options(const FitOptions& options, const Objectives& objectives,
                                     const LaidOut& training);
/// Options that the data set's own settings replace.
std::vector<Finding> overridden_options(const FitOptions& options, const DatasetImpl& data);

}  // namespace surefit
