#pragma once

// Parts of a data set that is not mapped, for code that learns from it or scores a model on it.

#include <cstdint>
#include <utility>
#include <vector>

#include "surefit/dataset.h"

namespace surefit {

/// These samples, which must be in rising order. It has no findings.
Dataset subset_of(const Dataset& data, std::vector<std::int32_t> samples);

/// At most `most` samples, chosen at random, and the same in every run.
Dataset sample_of(const Dataset& data, std::int64_t most);

/// Each sample's labels in turn. No input is decoded if the labels are known without that.
std::vector<float> labels_of(const Dataset& data);

/// As `Dataset::split`, but arrays too are split at random. If their labels are whole numbers, each
/// keeps its share.
std::pair<Dataset, Dataset> shuffled_split(const Dataset& data, double fraction);

}  // namespace surefit
