#pragma once

// Telling whether a run that is to be resumed is the run that was begun.

#include <string>
#include <vector>

#include "keras/checkpoint.h"
#include "surefit/model.h"
#include "train/loop.h"

namespace surefit {

/// The fact that lists the checksums of the weights that a run may be started with again.
constexpr const char* kGivenWeights = "given weights";

/// The model, its training setup, the data and the options that decide the result. Layers' names
/// are left out, as they depend on what else the program has built.
RunFacts facts_of_run(const Model& model, const FitOptions& options, const TrainingJob& job,
                      Device device);

/// A checksum of the facts about the model and its training setup, without those that training
/// changes.
std::string checksum_of_model_facts(const Model& model);

/// The kind of device that the run began on: the CPU, or a GPU.
Device device_in(const RunFacts& facts);

/// Throws an InputError that names what differs. Another device is only a finding. The model and
/// its setup are compared only `with_model`.
void compare_runs(const RunFacts& saved, const RunFacts& present, bool with_model,
                  const std::string& path, std::vector<Finding>& findings);

}  // namespace surefit
