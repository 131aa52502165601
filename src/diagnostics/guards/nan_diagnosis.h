#pragma once

#include <optional>
#include <string>

#include "diagnostics/guards/rollback.h"

namespace surefit::guards {

/// Why a step gave something that is not finite.
struct NanDiagnosis {
  std::string cause;  ///< Whole sentences, with the layer.
  std::string fix;
  std::optional<Finding> bad_input{};
};

/// Computes the step on the CPU, one operation at a time, and finds the operation at which values
/// first went wrong. The variables must be as they were before that step, and they are not changed.
NanDiagnosis examine(const GraphAnalysis& step, const Culprit& culprit,
                     const Weights::Growth& growth);

/// Gives the likely cause when the batch is not available. `growth` may describe the weights of a
/// much earlier step.
NanDiagnosis suspect(const GraphAnalysis& step, const Weights::Growth& growth);

}  // namespace surefit::guards
