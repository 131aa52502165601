#pragma once

// What a compiled model does with one batch, as step functions for the loop.

#include <cstdint>
#include <map>

#include "keras/model_data.h"
#include "nn/model.h"

namespace surefit {

using ClassWeights = std::map<std::int64_t, double>;

/// Both step functions point to `model`, and feed the metrics of `objectives`.
StepFunction training_step_function(ModelImpl& model, const Objectives& objectives,
                                    const BatchLayout& layout, const Optimizer& optimizer,
                                    const Variables& weights, const ClassWeights& class_weight);
StepFunction testing_step_function(ModelImpl& model, const Objectives& objectives,
                                   const BatchLayout& layout);

}  // namespace surefit
