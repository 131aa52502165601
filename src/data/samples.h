#pragma once

// Parts of what `load_data` reads.

#include <string>

#include "data/array_set.h"
#include "surefit/data.h"

namespace surefit {

struct ChosenSamples {
  Samples samples;
  std::string source;  ///< The file, or the archive's member, that the inputs came from.
};

ChosenSamples load_split(const ArraySet& set, Split split, bool labelled);

/// The test set's inputs or, if there is none, the training set's. `path` may also be one array, or
/// an .npz file of only one.
ChosenSamples load_inputs(const std::string& path);

}  // namespace surefit
