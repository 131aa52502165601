#pragma once

// Data for a model that is already trained: the test set at a path or, if there is none, its
// training set. Paths are as for `load_data`.

#include <string>

#include "surefit/data.h"

namespace surefit {

struct ChosenSamples {
  Samples samples;
  std::string source;  ///< The file, or the archive's member, that the inputs came from.
};

ChosenSamples load_test_samples(const std::string& path);

/// Reads no labels, and needs none. `path` may also be one array, or an .npz file of only one.
ChosenSamples load_inputs(const std::string& path);

}  // namespace surefit
