#pragma once

#include <vector>

#include "data/reader.h"
#include "data/records/shards.h"

namespace surefit {

/// Reads every record once, to learn which features are the input and the label, and their sizes,
/// means, categories and classes.
Encoding survey_examples(const Shards& shards, const ReadRequest& request,
                         std::vector<Finding>& findings);

}  // namespace surefit
