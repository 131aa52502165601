#pragma once

// Dataset's ways to open a path, for callers that know which options the user stated.

#include <string>

#include "data/stated_options.h"

namespace surefit {

struct OpenRequest {
  std::string path;
  /// To read by: those that are stated, and what a model says where they are silent. A
  /// `validation_split` that is not stated keeps words out of the vocabulary, and splits nothing.
  DataOptions options;
  StatedOptions stated;
  SharedEncoding encoding;
};

/// As `Dataset::open`, `open_splits`, `open_test` and `open_inputs`.
Dataset open_training_set(const OpenRequest& request);
DataSplits open_all_sets(const OpenRequest& request, const std::string& test_path);
Dataset open_test_set(const OpenRequest& request);
Dataset open_input_set(const OpenRequest& request);

}  // namespace surefit
