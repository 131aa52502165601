#pragma once

// Connects a Model to the guards that remember its training data.

#include "diagnostics/guards/guards.h"
#include "diagnostics/guards/memory.h"
#include "surefit/model.h"

namespace surefit {

struct DatasetImpl;

/// `model` must outlive the run.
GuardContext guard_context(ModelImpl& model);

/// These compare data with the training data that the model remembers, and report as `options` say.
void guard_rows(ModelImpl& model, TrainingMemory::Purpose purpose, const Rows& rows,
                const InferenceOptions& options);
void guard_dataset(ModelImpl& model, TrainingMemory::Purpose purpose, const DatasetImpl& data,
                   const InferenceOptions& options);

}  // namespace surefit
