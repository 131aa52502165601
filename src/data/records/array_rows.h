#pragma once

#include <string>

#include "data/reader.h"

namespace surefit {

/// Whether `path` is a .npy file that is not gzipped.
bool is_npy(const std::string& path);

/// The rows of the .npy file at `request.path`, and of the one at `labels_path` if the request is
/// labelled. Both have the dtypes that `load_array` gives, and the Encoding has no classes.
OpenedReader open_npy(const ReadRequest& request, const std::string& labels_path = "");

}  // namespace surefit
