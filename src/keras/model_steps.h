#pragma once

// What a compiled model does with one batch, as tasks for the loop.

#include <cstdint>
#include <map>

#include "keras/model_data.h"
#include "nn/model.h"

namespace surefit {

using ClassWeights = std::map<std::int64_t, double>;

/// Both tasks point to `model`, and feed the metrics of `objectives`.
Task training_task(ModelImpl& model, const Objectives& objectives, const BatchLayout& layout,
                   const Optimizer& optimizer, const Variables& weights,
                   const ClassWeights& class_weight);
Task testing_task(ModelImpl& model, const Objectives& objectives, const BatchLayout& layout);

}  // namespace surefit
