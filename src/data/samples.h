#pragma once

// Data for a model that is already trained: the test set at a path or, if there is none, its
// training set. Paths are as for `load_data`.

#include <string>

#include "data/array_set.h"
#include "surefit/data.h"

namespace surefit {

struct ChosenSamples {
  Samples samples;
  std::string source;  ///< The file, or the archive's member, that the inputs came from.
};

ChosenSamples load_split(const ArraySet& set, Split split, bool labelled);
ChosenSamples load_test_samples(const std::string& path);

/// Reads no labels, and needs none. `path` may also be one array, or an .npz file of only one.
ChosenSamples load_inputs(const std::string& path);

}  // namespace surefit
