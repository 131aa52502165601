#pragma once

// What callbacks have made of the model since its run began. A resumed program builds the model as
// it was at the start, and its callbacks do not repeat the epochs in which they changed it.

#include <string>

#include "keras/checkpoint.h"
#include "surefit/model.h"

namespace surefit {

/// Records what is frozen, the dtype policies and the training setup.
void record_changes(RunFacts& facts, const Model& model);
bool records_changes(const RunFacts& facts);
/// Whether `record_changes` writes this fact.
bool is_change(const std::string& fact);

/// Whether there is such a record, and the model is as it says.
bool has_changes(const Model& model, const RunFacts& facts);
/// Makes the model as the record says, if there is one. `path` is that of the checkpoint.
void apply_changes(Model& model, const RunFacts& facts, const std::string& path);

}  // namespace surefit
