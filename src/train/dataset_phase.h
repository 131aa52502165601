#pragma once

// How a Dataset reaches the loop.

#include <string>
#include <vector>

#include "data/dataset.h"
#include "train/step_function.h"

namespace surefit {

/// For data that is seen in every epoch. If it fits in memory it is decoded now, and becomes rows
/// unless it has a map. Otherwise it is streamed, and a finding says why.
Phase phase_of(StepFunction step_function, const DatasetImpl& data, const Poll& poll,
               std::vector<Finding>& findings);

/// What a checkpoint knows the data by, whether or not it is streamed: its types, its Encoding and
/// up to 1,024 samples from all over it.
std::string identity_of(const DatasetImpl& data, const Poll& poll);

}  // namespace surefit
