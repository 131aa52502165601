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

/// Computes the step on the CPU, one operation at a time, and follows the damage back to where it
/// began. The variables must be as they were before it, and stay so.
NanDiagnosis examine(const GraphAnalysis& step, const Culprit& culprit,
                     const Weights::Growth& growth);

/// What can be said without the batch. `growth` may be that of weights from long before.
NanDiagnosis suspect(const GraphAnalysis& step, const Weights::Growth& growth);

}  // namespace surefit::guards
