#pragma once

// The checksums by which a resumed run knows its data and the weights that it began with.

#include <string>

#include "data/dataset.h"
#include "keras/checkpoint.h"

namespace surefit {

/// Adds a checksum of every sample, whether or not the data is streamed. If the data is too large
/// to read for this, the checksum covers only the classes in its index. `phase` is such as
/// "training".
void add_checksums(RunFacts& facts, const std::string& phase, const DatasetImpl& data,
                   const Poll& poll);

/// Whether `add_checksums` writes this fact. A run need not have such facts.
bool is_checksum(const std::string& fact);
/// Whether both runs have a checksum of every sample of each data set that `present` has.
bool covers_all_samples(const RunFacts& saved, const RunFacts& present);

/// A checksum of the weights that the program has loaded or assigned. Empty if there is none: what
/// initializers draw differs from start to start.
std::string checksum_of_given_weights(const Model& model);

}  // namespace surefit
